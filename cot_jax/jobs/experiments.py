"""Finds an experiment by name, in a user's file, or around a user's task."""

import inspect
import os
import runpy
import sys
import traceback
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from cot_jax.config.recipes import RECIPES, tuning_recipe
from cot_jax.config.schema import MODES, SCALES, SPECS, Config
from cot_jax.errors import UserError, unknown
from cot_jax.models.pretrained.source import read_settings
from cot_jax.tasks.registry import TASKS
from cot_jax.tasks.task import Task
from cot_jax.training.experiment import Experiment

_PACKAGE = "cot_jax.experiments"


def experiment_names() -> list[str]:
    """Each starts with the name of its file in experiments/."""
    return [*(f"{task}_{mode}" for task in TASKS for mode in MODES), "smollm_arithmetic"]


def find_experiment(
    source: str | os.PathLike | type[Task],
    scale: str,
    settings: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Mapping[str, Any]] | None = None,
) -> Experiment:
    """The scale's recipe, then the experiment's settings, a sweep's by scale, and those given."""
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    name, task_class, own = _source(source)
    named = {"task.name": task_class.__name__} if task_class else {}
    given = {**own.get(scale, {}), **(defaults or {}).get(scale, {}), **(settings or {})}
    if given.get("task.traces"):  # The run and its model must find the file from any folder.
        given["task.traces"] = os.path.abspath(given["task.traces"])
    # What a built-in experiment sets is a default, which a later release may tune.
    chosen = (settings or {}) if str(source) in experiment_names() else given
    recipe = RECIPES[scale]
    if given.get("model.pretrained"):
        recipe = tuning_recipe(scale, given.get("train.tune", "full"))
        given |= _architecture(os.fspath(given["model.pretrained"]), chosen)
    config = Config().replace(recipe | named | given)
    return Experiment(name, scale, config, task_class, frozenset({"mode", "task.name", *chosen}))


def _architecture(source: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a pretrained model fixes."""
    if os.path.isdir(folder := os.path.abspath(os.path.expanduser(source))):
        source = folder
    fixed = read_settings(source)
    for name in fixed.keys() & chosen:
        if SPECS[name].convert(chosen[name]) != fixed[name]:
            raise UserError(f"--{name} is {fixed[name]} in {source}, and cannot be changed")
    return fixed | {"model.pretrained": source}


def find_task_class(source: str | os.PathLike | type[Task]) -> type[Task] | None:
    """The user's own task that an experiment defines, if any."""
    return _source(source)[1]


def _source(
    source: str | os.PathLike | type[Task],
) -> tuple[str, type[Task] | None, dict[str, dict]]:
    """An experiment's name, its own task, and its settings by scale."""
    if isinstance(source, type):
        return source.__name__, source, {}
    path = Path(source)
    if path.suffix.lower() == ".py":
        return path.stem, *_run_file(path)
    if path.suffix.lower() == ".jsonl":
        return path.stem, None, {s: {"task.name": "traces", "task.traces": path} for s in SCALES}
    if str(source) not in experiment_names():
        raise unknown("experiment", str(source), experiment_names())
    file, _, suffix = str(source).rpartition("_")
    own = import_module(f"{_PACKAGE}.{file}").SETTINGS
    mode = {"mode": suffix} if suffix in MODES else {}
    return str(source), None, {scale: own[scale] | mode for scale in SCALES}


def _run_file(path: Path) -> tuple[type[Task] | None, dict[str, dict]]:
    if not path.is_file():
        raise UserError(f"there is no experiment file {path}")
    # The module cannot be imported by this name, so data workers are sent its classes whole.
    module = "cot_jax_experiment_file"
    if (folder := os.path.abspath(path.parent)) not in sys.path:
        sys.path.append(folder)  # As a script can, the file may import its neighbours.
    try:
        names = runpy.run_path(str(path), run_name=module)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise UserError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error

    classes = [value for value in names.values() if inspect.isclass(value)]
    tasks = {task for task in classes if issubclass(task, Task) and task.__module__ == module}
    tasks -= {base for task in tasks for base in task.__mro__[1:]}
    own = names.get("SETTINGS", {})
    if len(tasks) > 1 or not (tasks or own):
        raise UserError(f"{path} must define one subclass of cot_jax.Task, or SETTINGS, or both")
    if not isinstance(own, dict):
        raise UserError(f'{path}: SETTINGS must be a dict, such as {{"train.steps": 500}}')
    shared = {name: value for name, value in own.items() if name not in SCALES}
    return next(iter(tasks), None), {scale: shared | own.get(scale, {}) for scale in SCALES}
