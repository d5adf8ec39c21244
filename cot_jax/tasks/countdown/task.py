"""Countdown as a task. A trace leaves equations, and they make the answer's expression."""

import random
import re

from cot_jax.config.schema import TaskConfig
from cot_jax.pencil.trace import Trace
from cot_jax.tasks.countdown import search
from cot_jax.tasks.countdown.puzzle import (
    FEWEST,
    MOST,
    UNSOLVABLE,
    Puzzle,
    expression_for,
    is_solution,
    read_puzzle,
    tidy,
)
from cot_jax.tasks.options import Share
from cot_jax.tasks.task import Task, counts

_TOPS = (13, 13, 30, 60, 100, 100, 100, 100)  # One of these bounds a puzzle's numbers.
_UNSOLVABLE_KEPT = {3: 0.005, 4: 0.02, 5: 0.05}  # Of those drawn, so about one puzzle in twelve.
_MOST_TOKENS = {3: 150, 4: 6_000, 5: 300_000}  # Of a search to the end.
_BEYOND = "needs-fractions-or-larger-numbers"  # No model has this token.
_NUMBER = r"((?:[0-9]+\+ )?[0-9]+)"
_STEP = re.compile(f"{_NUMBER} ([-+*/]) {_NUMBER} = {_NUMBER}")


class Countdown(Task[Puzzle, str]):
    """The size is the count of numbers."""

    hasty = Share(
        "The share of searches that first skip branches at random, for a policy to explore."
    )

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        self._counts = counts(self, FEWEST, MOST)

    def sample(self, rng: random.Random, size: int) -> Puzzle:
        """Even draws, of which most that have no solution are passed over."""
        top = rng.choice(_TOPS)
        targets = (24, 24) if top == 13 and rng.random() < 0.3 else (1, 100)
        while True:
            numbers = tuple(rng.choices(range(1, top + 1), k=size))
            puzzle = Puzzle(numbers, rng.randint(*targets))
            if search.succeeds((puzzle.target, *numbers)):
                return puzzle
            if rng.random() < _UNSOLVABLE_KEPT[size] and expression_for(puzzle) is None:
                return puzzle

    def prompt(self, problem: Puzzle) -> str:
        spelt = [" ".join(search.spell(x)) for x in (*problem.numbers, problem.target)]
        return f"{' '.join(spelt[:-1])} -> {spelt[-1]}"

    def solve(self, problem: Puzzle, trace: Trace) -> str:
        values = problem.target, *problem.numbers
        rng = random.Random(str(values))  # So a problem has one trace.
        if steps := search.search(values, trace, haste=rng if rng.random() < self.hasty else None):
            return _expression(problem, steps)
        if found := expression_for(problem):
            trace.write(_BEYOND, found)
        return found or UNSOLVABLE

    def read_answer(self, problem: Puzzle, tokens: list[str]) -> str | None:
        if tokens == ["no"]:
            return UNSOLVABLE
        *equations, rest = " ".join(tokens).split(";")
        found = [_STEP.fullmatch(equation.strip()) for equation in equations[:MOST]]
        steps = [search.Step(_sum(x[1]), x[2], _sum(x[3]), _sum(x[4])) for x in found if x]
        is_whole = len(steps) == len(equations) == len(problem.numbers) - 1 and not rest
        return _expression(problem, steps) if is_whole else None

    def accepts_answer(self, problem: Puzzle, answer: str) -> bool:
        return is_solution(problem, answer)

    def most_tokens(self, problem: Puzzle) -> int:
        return _MOST_TOKENS[len(problem.numbers)]

    def parse(self, text: str) -> Puzzle:
        return read_puzzle(text)

    def vocabulary(self) -> list[str]:
        tokens = [*search.SIGNS, "->", "=", ";", "none", "no", "found", "again"]
        tokens += search.SKIPS.values()
        tokens += map(str, range(search.SMALL))
        tokens += (search.spell(x)[0] for x in range(search.SMALL, search.LARGEST, 100))
        for count in range(FEWEST + 1, max(self._counts) + 2):
            named = [*((place,) for place in range(count)), *search.pairs(count)]
            tokens += (search.label(places, count) for places in named)
        return tokens

    def canonical(self, problem: Puzzle) -> str:
        return self.prompt(problem._replace(numbers=tuple(sorted(problem.numbers))))

    def size_of(self, problem: Puzzle) -> int:
        return len(problem.numbers)

    def describe(self, problem: Puzzle, answer: str) -> str:
        is_equal = answer != UNSOLVABLE and is_solution(problem, answer)
        return f"{answer} = {problem.target}" if is_equal else answer

    def describe_problem(self, problem: Puzzle) -> str:
        return f"{' '.join(map(str, problem.numbers))} -> {problem.target}"


def _sum(spelt: str) -> int:
    return sum(map(int, spelt.split("+")))


def _expression(puzzle: Puzzle, steps: list[search.Step]) -> str:
    """Puts each step in the place where a later one uses its result. Nothing is worked out."""
    unused = [(number, str(number)) for number in puzzle.numbers]

    def take(value: int) -> str:
        places = (place for place, (stated, _) in enumerate(unused) if stated == value)
        return str(value) if (place := next(places, None)) is None else unused.pop(place)[1]

    for left, sign, right, result in steps:
        unused.append((result, f"({take(left)} {sign} {take(right)})"))
    return tidy(unused[-1][1])
