"""Each comparison's table, from the points in its results file."""

import collections
import statistics
from collections.abc import Sequence
from typing import Any

from cot_jax.config.sizes import size_order
from cot_jax.errors import UserError
from cot_jax.evaluation.attempt import STATUSES
from cot_jax.evaluation.metrics import wilson_interval
from cot_jax.reports.tables import Row

SOLVED = 0.95
"""The accuracy from which a size counts as solved."""

_NAMES = ("task", "series", "size")


def grouped(rows: Sequence[Row], *keys: str) -> dict[tuple, list[Row]]:
    """The rows that share these values, in the order they first occur."""
    groups = collections.defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def accuracy(points: Sequence[Row]) -> list[Row]:
    """A row for each task, series and size. Seeds pool their problems."""
    return [_pooled(runs) for runs in grouped(_ordered(points), *_NAMES).values()]


def time_budget(points: Sequence[Row]) -> list[Row]:
    """Each size's mean time, and the largest size that its series solves within that time."""
    timed = []
    for runs in grouped(_ordered([p for p in points if p["mode"] != "direct"]), *_NAMES).values():
        if any("seconds_per_problem" not in run["scored"][-1] for run in runs):
            raise UserError("time_budget times real decoding; run it without --eval.skip_verified")
        row = _pooled(runs)
        seconds = statistics.fmean(run["scored"][-1]["seconds_per_problem"] for run in runs)
        kept = (*_NAMES, "count", "accuracy", "accuracy_low", "accuracy_high")
        timed.append({name: row[name] for name in kept} | {"seconds_per_problem": seconds})

    def largest(rivals: Sequence[Row], seconds: float) -> str:
        within = (r for r in rivals if r["seconds_per_problem"] <= seconds)
        return max(
            (r["size"] for r in within if r["accuracy"] >= SOLVED), key=size_order, default=""
        )

    return [
        {**row, "largest_solved": largest(rivals, row["seconds_per_problem"])}
        for rivals in grouped(timed, "task", "series").values()
        for row in rivals
    ]


def convergence(points: Sequence[Row]) -> list[Row]:
    """A row for each time that a run was scored. The first at its best accuracy is marked."""
    costs = ("step", "tokens", "attention_flops", "flops", "seconds")
    return [
        {name: point[name] for name in (*_NAMES, "seed")}
        | {name: line[name] for name in (*costs, "loss", "accuracy", "trace_rate")}
        | {"first_best": line is max(point["scored"], key=lambda other: other["accuracy"])}
        for point in _ordered(points)
        for line in point["scored"]
    ]


def context(points: Sequence[Row]) -> list[Row]:
    """The longest sequence of each size's problems, and the median of each problem's longest."""
    rows: list[Row] = []
    for runs in grouped(_ordered(points), *_NAMES).values():
        row = {name: runs[0][name] for name in _NAMES}
        for kind in ("unerased", "erased"):
            lengths = [length for run in runs for length in run[kind]]
            row["count"] = len(lengths)
            row[f"longest_{kind}"] = max(lengths)
            row[f"median_{kind}"] = statistics.median_low(lengths)
        rows.append(row)
    return rows


def _ordered(points: Sequence[Row]) -> list[Row]:
    return sorted(points, key=lambda p: (p["task"], p["series"], size_order(p["size"]), p["seed"]))


def _pooled(runs: Sequence[Row]) -> dict[str, Any]:
    scores = [run["scores"] for run in runs]
    counts = [score["count"] for score in scores]

    def mean(name: str) -> float:
        return statistics.fmean([score[name] for score in scores], counts)

    hits = round(mean("accuracy") * sum(counts))
    low, high = wilson_interval(hits, sum(counts))
    return {
        **{name: runs[0][name] for name in _NAMES},
        "seeds": len(runs),
        "count": sum(counts),
        "accuracy": hits / sum(counts),
        "accuracy_low": low,
        "accuracy_high": high,
        **{name: mean(name) for name in ("majority_baseline", "trace_rate", "exact_trace")},
        "trained_tokens": round(statistics.fmean(run["scored"][-1]["tokens"] for run in runs)),
        **{status: sum(score["statuses"][status] for score in scores) for status in STATUSES},
    }
