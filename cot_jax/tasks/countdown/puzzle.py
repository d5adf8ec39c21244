"""Numbers and a target: how they are read, and the checker, which works in exact fractions."""

import ast
import functools
import itertools
import operator
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

from cot_jax.errors import InputError, excerpt
from cot_jax.tasks.number_lists import number_words

UNSOLVABLE = "unsolvable"
FEWEST, MOST = 3, 5
MAX_DIGITS = 9

_OPERATORS: dict[type, Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}

Numbers = tuple[int, ...]


class Puzzle(NamedTuple):
    """Each number is to be used once."""

    numbers: Numbers
    target: int


def read_puzzle(text: str) -> Puzzle:
    """A puzzle as it is typed, or a prompt."""
    prompt = re.sub(r"(?<![0-9])([0-9]{1,9})00\+ ([0-9]{1,2})\b", _rejoined, text)
    sides = re.split(r"-->|[-–—=]>|[→⇒=]", prompt.strip().strip("\"'“”‘’"), maxsplit=2)
    if len(sides) != 2:
        found = excerpt(text.strip(), 40)
        raise InputError(f"expected numbers and a target, as in 15 44 79 -> 50, found {found!r}")
    numbers, targets = map(_numbers, sides)
    if len(targets) != 1:
        raise InputError(f"expected one target after the arrow, found {len(targets):,}")
    if not FEWEST <= len(numbers) <= MOST:
        raise InputError(f"it takes {FEWEST} to {MOST} numbers, and this has {len(numbers):,}")
    return Puzzle(numbers, targets[0])


def _rejoined(match: re.Match[str]) -> str:
    return match[1] + match[2].zfill(2)


def _numbers(text: str) -> Numbers:
    words = number_words(text.strip().strip("[](),"))
    for word in words:
        if not re.fullmatch(f"[0-9]{{1,{MAX_DIGITS}}}", word):
            wanted = f"a whole number of up to {MAX_DIGITS} digits, with no sign"
            raise InputError(f"expected {wanted}, found {excerpt(word, 40)!r}")
    return tuple(map(int, words))


def is_solution(puzzle: Puzzle, answer: str) -> bool:
    """Whether an expression uses each number once and gives the target, or truly none does."""
    if answer == UNSOLVABLE:
        return expression_for(puzzle) is None
    try:
        value = _value(ast.parse(answer, mode="eval").body)
    except (SyntaxError, KeyError, ZeroDivisionError):
        return False
    used = sorted(map(int, re.findall("[0-9]+", answer)))
    return value == puzzle.target and used == sorted(puzzle.numbers)


def _value(node: ast.expr) -> Fraction:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return Fraction(node.value)
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_value(node.left), _value(node.right))
    raise SyntaxError


def tidy(expression: str) -> str:
    """Without the brackets that it does not need."""
    return ast.unparse(ast.parse(expression))


def expression_for(puzzle: Puzzle) -> str | None:
    """Any solution, also by way of fractions and negative numbers."""
    found = _reach(Fraction(puzzle.target), tuple(sorted(puzzle.numbers)))
    return found and tidy(found)


def _reach(target: Fraction, numbers: Numbers) -> str | None:
    """Works back from the target through the smaller side of the last operation."""
    if len(numbers) <= 3:
        return _values(numbers).get(target)
    for few, rest in _splits(numbers):
        for value, text in _values(few).items():
            if not (value or target):
                return f"({text} * ({' + '.join(map(str, rest))}))"
            needs = {"({} + {})": target - value, "({} - {})": value - target}
            needs["({1} - {0})"] = target + value
            if value:
                needs |= {"({} * {})": target / value, "({1} / {0})": target * value}
            if value and target:
                needs["({} / {})"] = value / target
            for form, needed in needs.items():
                if found := _reach(needed, rest):
                    return form.format(text, found)
    return None


@functools.lru_cache(256)
def _values(numbers: Numbers) -> dict[Fraction, str]:
    if len(numbers) == 1:
        return {Fraction(numbers[0]): str(numbers[0])}
    found = {}
    for few, rest in _splits(numbers):
        for pair in itertools.product(_values(few).items(), _values(rest).items()):
            for (x, left), (y, right) in (pair, pair[::-1]):
                for sign, apply in zip("+-*/", _OPERATORS.values(), strict=True):
                    if y or sign != "/":
                        found[apply(x, y)] = f"({left} {sign} {right})"
    return found


def _splits(numbers: Numbers) -> Iterator[tuple[Numbers, Numbers]]:
    for count in range(1, len(numbers) // 2 + 1):
        for places in itertools.combinations(range(len(numbers)), count):
            rest = tuple(x for place, x in enumerate(numbers) if place not in places)
            yield tuple(numbers[place] for place in places), rest
