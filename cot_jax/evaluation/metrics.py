"""Turns attempts into scores, over all problems and by size."""

import collections
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from cot_jax.config.sizes import size_order
from cot_jax.evaluation.attempt import STATUSES, Attempt
from cot_jax.pencil.rule import longest_context


class Mark(NamedTuple):
    """All that the scores need of an attempt, as integers that hosts can exchange."""

    status: int
    correct: int
    exact: int
    well_formed: int
    agreeing: int
    compared: int  # The length of the longer of the two traces.
    tokens: int
    max_context: int
    unerased: int  # The context that the trace would fill if nothing were erased.


class Label(NamedTuple):
    """What a problem is, whatever the model did."""

    size: str
    answer: str


def mark(attempt: Attempt) -> Mark:
    """Summarises an attempt."""
    return Mark(
        STATUSES.index(attempt.status),
        attempt.correct,
        attempt.exact,
        attempt.well_formed,
        attempt.agreeing,
        max(len(attempt.trace), len(attempt.reference), 1),
        len(attempt.trace),
        attempt.max_context,
        attempt.max_context and longest_context(attempt.example.prompt, attempt.trace, erase=False),
    )


def wilson_interval(hits: int, count: int) -> list[float]:
    """The 95% Wilson score interval of a share."""
    z = 1.959964
    centre = (hits + z * z / 2) / (count + z * z)
    spread = z * math.sqrt(hits * (count - hits) / count + z * z / 4) / (count + z * z)
    return [centre - spread if hits else 0.0, centre + spread if hits < count else 1.0]


def scores(labels: Sequence[Label], marks: Sequence[Mark]) -> dict[str, Any]:
    """The content of eval.json."""
    by_size = collections.defaultdict(list)
    for label, result in zip(labels, marks, strict=True):
        by_size[label.size].append((label, result))
    return _summary(labels, marks) | {
        "by_size": {
            size: _summary(*zip(*by_size[size], strict=True))
            for size in sorted(by_size, key=size_order)
        }
    }


def _summary(labels: Sequence[Label], marks: Sequence[Mark]) -> dict[str, Any]:
    count, hits = len(marks), sum(result.correct for result in marks)
    statuses = collections.Counter(STATUSES[result.status] for result in marks)
    answers = collections.Counter(label.answer for label in labels)
    return {
        "count": count,
        "accuracy": hits / count,
        "accuracy_interval": wilson_interval(hits, count),
        "majority_baseline": max(answers.values()) / count,
        "exact_trace": sum(result.exact for result in marks) / count,
        "well_formed": sum(result.well_formed for result in marks) / count,
        "trace_rate": sum(result.agreeing / result.compared for result in marks) / count,
        "tokens": sum(result.tokens for result in marks) / count,
        "max_context": max(result.max_context for result in marks),
        "max_unerased": max(result.unerased for result in marks),
        "statuses": {status: statuses[status] for status in STATUSES},
    }
