"""The teacher: a depth-first search in which the target is one more number.

To combine the target with a number is to work backwards, and takes the same four operations. So the
search combines any two values until four are left, and then looks for two pairs that meet.
"""

import functools
import itertools
import random
from collections.abc import Iterator
from typing import NamedTuple

from cot_jax.pencil.trace import Trace

SMALL = 200
"""Below this a number is one token, and can be multiplied and divided. Others have two tokens."""

LARGEST = 9999
SIGNS = "-+/*"
SKIPS = {sign: f"skip{sign}" for sign in SIGNS}
"""A token for each operation, so that a reward can move one choice without the others."""

_LABELS = "tabcde"
_SKIPPED = 0.5  # The share of its results that a hasty call passes over.
_HALVES = (((0, 1), (2, 3)), ((0, 2), (1, 3)), ((0, 3), (1, 2)))

Values = tuple[int, ...]  # The target, then the numbers.
Pair = tuple[int, ...]  # Two places among them.


class Step(NamedTuple):
    """One equation of a solution."""

    left: int
    sign: str
    right: int
    result: int

    def tokens(self) -> list[str]:
        return [*spell(self.left), self.sign, *spell(self.right), "=", *spell(self.result), ";"]


def spell(value: int | None) -> list[str]:
    """1234 is `1200+ 34`."""
    if value is None:
        return ["none"]
    return [str(value)] if value < SMALL else [f"{value // 100}00+", str(value % 100)]


def label(places: Pair, count: int) -> str:
    """Names a value or a pair among `count` values. No two levels of the search share a label."""
    return "".join(_LABELS[place] for place in places) + str(count - 1)


def pairs(count: int) -> list[Pair]:
    """In the order in which they are tried."""
    return list(itertools.combinations(range(count), 2))


@functools.lru_cache(1 << 16)
def results(x: int, y: int) -> tuple[int | None, ...]:
    """What each of the SIGNS makes of two values, where the search allows it."""
    low, high = sorted((x, y))
    if low >= SMALL:
        return (None,) * len(SIGNS)
    quotient = high // low if high < SMALL and low and not high % low else None
    # A target that was multiplied by 0 could not be divided by it again.
    product = x * y if high < SMALL and y and x * y <= LARGEST else None
    return high - low, x + y if x + y <= LARGEST else None, quotient, product


@functools.lru_cache(1 << 16)
def succeeds(values: Values) -> bool:
    """Whether `search` finds a solution. This is its quick twin, which writes nothing."""
    if len(values) == 4:
        t, a, b, c = values
        return any(
            value is not None and value in results(y, z)
            for x, y, z in ((a, b, c), (b, a, c), (c, a, b))
            for value in results(t, x)
        )
    return any(
        value is not None and succeeds(_replaced(values, pair, value))
        for pair in pairs(len(values))
        for value in results(values[pair[0]], values[pair[1]])
    )


def search(
    values: Values, trace: Trace, is_inner: bool = False, haste: random.Random | None = None
) -> list[Step]:
    """One call. It answers with the steps from these numbers to this target, or with `no`.

    With `haste`, it first skips some of its own results at random, and then tries `again`.
    """
    # The one path to a solution is never put off, as its frames are rare.
    can_wait = is_inner and not succeeds(values)
    with trace.call(again=(lambda: search(values, trace, True)) if can_wait else None) as frame:
        steps = []
        if not frame.skipped:
            for place, value in enumerate(values):
                trace.extend((label((place,), len(values)), *spell(value)))
            steps = _meet(values, trace) if len(values) == 4 else _combine(values, trace, haste)
        frame.answer(*[token for step in steps for token in step.tokens()] or ["no"])
    return steps


def _combine(values: Values, trace: Trace, haste: random.Random | None) -> list[Step]:
    has_skipped = False
    for pair in pairs(len(values)):
        for sign, value in _row(values, pair, trace):
            if haste and haste.random() < _SKIPPED:
                trace.extend((SKIPS[sign],))
                has_skipped = True
            elif steps := search(_replaced(values, pair, value), trace, True):
                own = _step(values, pair, sign, value)
                return [own, *steps] if pair[0] else [*steps, own]
    if has_skipped:
        trace.extend(("again",))
        return _combine(values, trace, None)
    return []


def _meet(values: Values, trace: Trace) -> list[Step]:
    for first, second in _HALVES:
        wanted = {value: sign for sign, value in reversed(list(_row(values, first, trace)))}
        for sign, value in _row(values, second, trace):
            if value in wanted:
                trace.extend(("found", wanted[value]))
                last = _step(values, first, wanted[value], value)
                return [_step(values, second, sign, value), last]
    return []


def _row(values: Values, pair: Pair, trace: Trace) -> Iterator[tuple[str, int]]:
    """Writes a pair, and then each of its results as it is asked for."""
    x, y = values[pair[0]], values[pair[1]]
    trace.extend((label(pair, len(values)), *spell(x), *spell(y)))
    for sign, value in zip(SIGNS, results(x, y), strict=True):
        trace.extend((sign, *spell(value)))
        if value is not None:
            yield sign, value


def _replaced(values: Values, pair: Pair, value: int) -> Values:
    rest = [x for place, x in enumerate(values) if place and place not in pair]
    return (values[0], value, *rest) if pair[0] else (value, *rest)


def _step(values: Values, pair: Pair, sign: str, value: int) -> Step:
    """A result as a step forwards: one that had the target in it is turned round."""
    x, y = values[pair[0]], values[pair[1]]
    if pair[0]:
        return Step(y, sign, x, value) if sign in "-/" and x < y else Step(x, sign, y, value)
    if sign in "-/" and x < y:
        return Step(y, sign, value, x)
    return Step(value, {"-": "+", "+": "-", "/": "*", "*": "/"}[sign], y, x)
