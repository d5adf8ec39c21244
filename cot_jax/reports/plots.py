"""Figures of a run and of a sweep."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

Lines = Sequence[Mapping[str, Any]]
"""The objects in a metrics.jsonl."""

# Names come from users, and a `$` in one is no formula.
_PLAIN = {"parse_math": False}


def run_figure(name: str, lines: Lines) -> bytes:
    """A PNG of a run's loss, wrong tokens, scores and speed, or of its samples."""
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    figure.suptitle(name, **_PLAIN)
    panels: tuple[tuple[str, tuple[str, ...], str], ...] = (
        ("Loss (nats a token)", ("loss",), "log"),
        ("Share of targets missed", ("token_errors",), "log"),
        ("Scores by real decoding", ("accuracy", "exact_trace", "trace_rate"), "linear"),
        ("Target tokens a second", ("tokens_per_second",), "linear"),
    )
    if any("reward" in line for line in lines):
        panels = (
            ("Reward", ("reward",), "linear"),
            ("Entropy (nats a token)", ("entropy",), "linear"),
            ("Shares of the samples", ("solved", "unfinished", "malformed"), "linear"),
            ("Tokens of a sample", ("length", "context"), "linear"),
        )
    for axes, (title, keys, scale) in zip(figure.subplots(2, 2, sharex=True).flat, panels):  # noqa: B905
        for key, marker in zip(keys, "os^", strict=False):
            steps, values = _series(lines, "step", key, scale)
            axes.plot(steps, values, marker=marker if len(steps) < 30 else None, label=key)
        axes.set(title=title, xlabel="step", yscale=scale)
        if scale == "linear" and "reward" not in keys:
            axes.set_ylim(0, 1.05 if len(keys) > 2 else None)
        if len(keys) > 1:
            axes.legend(loc="lower left")
    return png(figure)


def sweep_figure(runs: Mapping[str, Lines], scores: Mapping[str, Mapping[str, Any]]) -> bytes:
    """A PNG of every point's loss or reward, and the accuracy of those that have finished."""
    figure = Figure(figsize=(12, max(4, 1 + 0.3 * len(runs))), layout="constrained")
    curves, bars = figure.subplots(1, 2)
    title, key, scale = "Loss (nats a token)", "loss", "log"
    if any("reward" in line for lines in runs.values() for line in lines):
        title, key, scale = "Reward", "reward", "linear"
    for place, (name, lines) in enumerate(runs.items()):
        [curve] = curves.plot(*_series(lines, "tokens", key, scale))
        if name in scores:
            accuracy, (low, high) = scores[name]["accuracy"], scores[name]["accuracy_interval"]
            spread = [[accuracy - low], [high - accuracy]]
            bars.barh(place, accuracy, xerr=spread, color=curve.get_color())
            if (majority := scores[name]["majority_baseline"]) is not None:
                bars.plot(majority, place, "k|", markersize=14)
    curves.set(title=title, xlabel="target tokens", yscale=scale)
    bars.set(title="Accuracy, its 95% interval, and the majority baseline (|)", xlim=(0, 1.02))
    bars.set_yticks(range(len(runs)), list(runs), **_PLAIN)
    bars.invert_yaxis()
    return png(figure)


def _series(lines: Lines, x: str, y: str, scale: str) -> tuple[list[float], list[float]]:
    drawn = [line for line in lines if {x, y} <= line.keys() and (scale != "log" or line[y] > 0)]
    return [line[x] for line in drawn], [line[y] for line in drawn]


def png(figure: Figure) -> bytes:
    """The figure as a file, with a grid on every panel."""
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=110)
    return stream.getvalue()
