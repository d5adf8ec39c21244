"""Random expressions."""

import random
from typing import NamedTuple

from cot_jax.tasks.arithmetic.expression import OPERATORS, Expression, operations

DIGITS_IN_ALL = 16
"""Numbers are kept so short that all of an expression's have no more, nor has their product."""

_PLAIN_SHARE = 0.15  # Of long numbers: those such as 1000, 9999 and 1001, which people favour.
_LONE_SHARE = 0.25  # Of patterned expressions of size 1: those that are one number.


class Style(NamedTuple):
    """How one expression is written."""

    two_digits: float = 0.0  # The share of numbers that have two digits.
    digits: int = 1  # In the longest numbers.
    close: float = 0.0  # The share of long numbers that start as the one before them does.
    negative: float = 0.04  # The share of operands with a sign.
    bracketed: float = 0.25  # Of the operands, while there are operations left to put in one.
    guarded: bool = True  # Whether half of the negative numbers have brackets of their own.
    enclosed: bool = False  # Whether a bracket may hold all of an expression or another bracket.
    operators: tuple[str, ...] = OPERATORS


def other_style(rng: random.Random, style: Style) -> Style:
    """With the habits of another writer: more signs, spare brackets, or mostly one operator."""
    return style._replace(
        negative=rng.choice((0.0, 0.2, 0.5, 0.5)),
        bracketed=rng.choice((0.1, 0.3, 0.5)),
        guarded=rng.random() < 0.3,
        enclosed=rng.random() < 0.5,
        operators=OPERATORS + rng.choice(((), (), ("x", "x"), ("+", "-"))),
    )


def longest_number(count: int, digits: int) -> int:
    """The most digits in a number among `count` operations, if the option allows `digits`."""
    return max(1, min(digits, DIGITS_IN_ALL // (count + 1)))


def with_digits(rng: random.Random, style: Style, count: int, digits: int) -> Style:
    """Half of the expressions have numbers as long as `digits`, if their size allows that."""
    most = longest_number(count, digits)
    is_full = most == digits and rng.random() < 0.5
    return style._replace(digits=most if is_full else rng.randint(1, most))


def patterned(rng: random.Random, expression: Expression, style: Style) -> Expression:
    """What people type to try a model: one number over and over, or numbers at a round one."""
    count = operations(expression)
    if count == 1 and rng.random() < _LONE_SHARE:
        return sample_expression(rng, 0, style._replace(negative=0.3, enclosed=True))
    if style.digits > 1 and rng.random() < 0.8:
        unit = 10 ** (style.digits - 1)
        shared = unit * rng.randint(1, 9)

        def near(sign: int) -> int:
            centre = rng.choice((shared, shared, unit * rng.randint(1, 9), unit, unit // 10))
            step = rng.choice((0, 0, 1, rng.randrange(10), rng.randrange(max(unit // 10, 1))))
            return sign * abs(centre + rng.choice((step, -step)))

        return tuple(near(-1 if x < 0 else 1) if isinstance(x, int) else x for x in expression)
    number, operator, odd = _number(rng, style, 0), rng.choice(OPERATORS), rng.choice((0, 0.15))
    symbols: list[int | str] = []
    for _ in range(count + 1):
        symbols.append(_number(rng, style, 0) if rng.random() < odd else number)
        symbols.append(rng.choice(OPERATORS) if rng.random() < odd else operator)
    return tuple(symbols[:-1])


def sample_expression(rng: random.Random, count: int, style: Style) -> Expression:
    """`count` operations."""
    expression = _operations(rng, count, style)
    return ("(", *expression, ")") if style.enclosed and rng.random() < 0.5 else expression


def _operations(rng: random.Random, count: int, style: Style) -> Expression:
    symbols: list[int | str] = []
    while True:
        negative = rng.random() < style.negative
        before = next((abs(x) for x in reversed(symbols) if isinstance(x, int)), 0)
        most = count if symbols or negative or style.enclosed else count - 1
        if most > 0 and rng.random() < style.bracketed:
            inner = rng.randint(1, most)
            symbols += [*["-"] * negative, "(", *_operations(rng, inner, style), ")"]
            count -= inner
        elif negative:
            number = -_number(rng, style, before)
            symbols += rng.choice([[number], ["(", number, ")"]]) if style.guarded else [number]
        else:
            symbols.append(_number(rng, style, before))
        if not count:
            return tuple(symbols)
        symbols.append(rng.choice(style.operators))
        count -= 1


def _number(rng: random.Random, style: Style, before: int) -> int:
    if rng.random() < style.two_digits:
        return rng.randint(10, 99)
    if style.digits == 1:
        return rng.randint(0, 9)
    if style.close and before > 9 and rng.random() < style.close:
        unit = 10 ** rng.randrange(len(str(before)))
        return before - before % unit + rng.randrange(unit)
    length = rng.choice((style.digits, rng.randint(1, style.digits)))
    if rng.random() < _PLAIN_SHARE:
        digits = rng.choices("0019" + str(rng.randrange(10)), k=2)
        return int(rng.choice("123456789") + "".join(rng.choices(digits, k=length - 1)))
    return rng.randrange(10 ** (length - 1) if length > 1 else 0, 10**length)
