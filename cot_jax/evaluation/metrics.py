"""Turns attempts into scores: over all problems, by size and by task."""

import collections
import math
import operator
import statistics
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from cot_jax.config.sizes import size_order
from cot_jax.evaluation.attempt import STATUSES, Attempt
from cot_jax.pencil.rule import longest_context
from cot_jax.pencil.trace import TraceError, check_markers
from cot_jax.pencil.vocabulary import RETURN
from cot_jax.sharding import hosts


class _Line(NamedTuple):
    """All that the scores keep of an attempt, in JSON's types."""

    place: tuple[int, int]  # The problem's index, and the sample's.
    task: str
    size: str
    digest: str
    expected: str | None  # None without a teacher, as are the next two.
    exact: bool | None
    trace_rate: float | None
    status: str
    correct: bool
    well_formed: bool | None  # None if the end of the trace was not kept.
    tokens: int
    max_context: int
    unerased: int  # The context that the trace would fill if nothing were erased.
    measures: dict[str, float]


class Scoreboard:
    """Takes attempts in any order, and keeps none of their tokens."""

    def __init__(self) -> None:
        self._lines: list[_Line] = []

    def add(self, attempt: Attempt) -> None:
        trace, reference, done = attempt.trace, attempt.reference, attempt.status == "done"
        taught = attempt.reference_answer is not None
        compared = taught or attempt.status == "out_of_range"
        agreeing = sum(map(operator.eq, trace, reference))
        is_paired = done and _paired(trace) and (RETURN in trace or RETURN not in reference)
        example = attempt._example if attempt.correct else None
        line = _Line(
            place=(attempt.index, attempt.sample),
            task=attempt.task,
            size="unknown" if attempt.size is None else str(attempt.size),
            digest=f"{attempt.task} {attempt.digest[:12].hex()}",
            expected=repr(attempt.reference_answer) if taught else None,
            exact=(done and trace == reference) if compared else None,
            trace_rate=agreeing / max(len(trace), len(reference), 1) if compared else None,
            status=attempt.status,
            correct=bool(attempt.correct),
            well_formed=None if done and attempt.tokens > len(trace) else is_paired,
            tokens=attempt.tokens,
            max_context=attempt.max_context,
            unerased=attempt.max_context and longest_context(attempt.prompt, ()) + attempt.tokens,
            measures=dict(example.task.measures_of(example.problem, attempt.answer))
            if example
            else {},
        )
        self._lines.append(line)

    def scores(self, by_task: bool = False) -> dict[str, Any]:
        """The content of eval.json, from every host's attempts."""
        lines = [_Line(*line) for own in hosts.gather(self._lines) for line in own]
        lines.sort(key=operator.attrgetter("place"))
        tasks = _grouped(lines, operator.attrgetter("task"))
        each = {"by_task": {name: _with_sizes(own) for name, own in tasks.items()}}
        return _with_sizes(lines) | (each if by_task else {})


def wilson_interval(hits: float, count: int) -> list[float]:
    """The 95% Wilson score interval of a share."""
    z = 1.959964
    centre = (hits + z * z / 2) / (count + z * z)
    spread = z * math.sqrt(hits * (count - hits) / count + z * z / 4) / (count + z * z)
    return [centre - spread if hits else 0.0, centre + spread if hits < count else 1.0]


def _paired(trace: list[str]) -> bool:
    try:
        check_markers((), trace)
    except TraceError:
        return False
    return True


def _grouped(lines: list[_Line], key: Callable[[_Line], Any]) -> dict[Any, list[_Line]]:
    groups = collections.defaultdict(list)
    for line in lines:
        groups[key(line)].append(line)
    return groups


def _with_sizes(lines: list[_Line]) -> dict[str, Any]:
    sizes = _grouped(lines, operator.attrgetter("size"))
    by_size = {size: _summary(sizes[size]) for size in sorted(sizes, key=size_order)}
    return _summary(lines) | {"by_size": by_size}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def _summary(lines: list[_Line]) -> dict[str, Any]:
    problems = _grouped(lines, lambda line: line.place[0]).values()
    hits, distinct = sum(line.correct for line in lines), len({line.digest for line in lines})
    statuses = collections.Counter(line.status for line in lines)
    answers = collections.Counter(line.expected for line in lines if line.expected is not None)
    names = sorted({name for line in lines for name in line.measures})
    measures = {name: _mean(line.measures.get(name) for line in lines) for name in names}
    return ({"measures": measures} if measures else {}) | {
        "count": len(problems),
        "distinct": distinct,
        "in_range": (len(lines) - statuses["out_of_range"]) / len(lines),
        "accuracy": hits / len(lines),
        # Repeats of a problem, and further attempts at it, say nothing about other problems.
        "accuracy_interval": wilson_interval(hits * distinct / len(lines), distinct),
        "pass_at_k": statistics.fmean(any(line.correct for line in own) for own in problems),
        "majority_baseline": max(answers.values()) / answers.total() if answers else None,
        "exact_trace": _mean(line.exact for line in lines),
        "well_formed": _mean(line.well_formed for line in lines),
        "trace_rate": _mean(line.trace_rate for line in lines),
        "tokens": _mean(line.tokens for line in lines),
        "max_context": max(line.max_context for line in lines),
        "max_unerased": max(line.unerased for line in lines),
        "statuses": {status: statuses[status] for status in STATUSES},
    }
