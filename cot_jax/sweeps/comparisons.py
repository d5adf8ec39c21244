"""The raw results of a named comparison, gathered from its points' folders into one file."""

import dataclasses
import re
import urllib.parse
from typing import Any

from etils import epath

from cot_jax.config import stored
from cot_jax.config.schema import SPECS
from cot_jax.evaluation.evaluate import unseen
from cot_jax.pencil.rule import longest_context
from cot_jax.reports.comparisons import COMPARISONS
from cot_jax.sweeps.points import experiments_of
from cot_jax.tasks.example import Example
from cot_jax.training.experiment import Experiment
from cot_jax.training.workdir import Workdir

_LENGTHS = "lengths.json"


def measure_contexts(experiment: Experiment, folder: epath.Path) -> dict[str, Any]:
    """The longest context of each evaluation problem, with and without erasing. It is kept."""
    config, path = experiment.config, folder / _LENGTHS
    settings = {f"task.{name}": value for name, value in dataclasses.asdict(config.task).items()}
    settings |= {"mode": config.mode, "seed": config.seed, "eval.count": config.eval.count}
    if path.exists() and (kept := _lengths(path))["settings"] == settings:
        return kept
    lengths: dict[str, Any] = {"settings": settings, "erased": [], "unerased": []}
    for example in map(Example.solved, unseen(experiment.task, config)):
        for kind in ("erased", "unerased"):
            lengths[kind].append(longest_context(example.prompt, example.trace, kind == "erased"))
    folder.mkdir(parents=True, exist_ok=True)
    stored.write_json(path, lengths)
    return lengths


def gather(name: str, top: epath.Path) -> None:
    """Writes NAME.json from the sweep's finished points, also those of earlier commands."""
    read = _measured if name == "context" else _trained
    own = {f"exp={exp}" for exp in experiments_of(name)}
    folders = (path for path in sorted(top.iterdir()) if own & {*path.name.split(",")})
    points = [point for folder in folders if (point := read(folder))]
    if COMPARISONS[name].has_all_sizes:
        points = [each for point in points for each in _by_size(point)]
    for point in points:
        point.get("scores", {}).pop("by_size", None)
    results = {"format_version": stored.FORMAT_VERSION, "points": points}
    stored.write_json(top / f"{name}.json", results)


def _lengths(path: epath.Path) -> dict[str, Any]:
    return stored.read_json(path, settings=dict, erased=[int], unerased=[int])


def _measured(folder: epath.Path) -> dict[str, Any] | None:
    if not (folder / _LENGTHS).exists():
        return None
    lengths = _lengths(folder / _LENGTHS)
    return _named(folder, lengths["settings"]) | lengths


def _trained(folder: epath.Path) -> dict[str, Any] | None:
    workdir = Workdir(folder)
    if not (workdir.scores.exists() and (record := workdir.record())):
        return None
    settings, scores = workdir.settings(), workdir.read_scores()
    return _named(folder, settings) | {
        "scale": record["scale"],
        "settings": {key: value for key, value in settings.items() if value != SPECS[key].default},
        "scores": scores,
        "scored": [line for line in workdir.lines() if "accuracy" in line],
    }


def _by_size(point: dict[str, Any]) -> list[dict[str, Any]]:
    """A point for each size of one model. Its series says in words whether frames were sampled."""
    series = point["series"].replace(", data.nodes_per_trace=0", "")
    series = re.sub(r"data\.nodes_per_trace=\d+", "sampled frames", series)
    return [
        point | {"series": series, "size": size, "scores": scores}
        for size, scores in point["scores"]["by_size"].items()
    ]


def _named(folder: epath.Path, settings: dict[str, Any]) -> dict[str, Any]:
    """A point's place in a figure. Any further axis but the seed makes a series of its own."""
    further = [
        urllib.parse.unquote(part)
        for part in folder.name.split(",")
        if not part.startswith(("exp=", "task.size=", "seed="))
    ]
    return {
        "task": settings["task.name"],
        "mode": settings["mode"],
        "size": settings["task.size"],
        "seed": settings["seed"],
        "series": ", ".join([settings["mode"], *further]),
    }
