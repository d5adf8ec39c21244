"""Finds an experiment by name, in a user's file, or around a user's task."""

import dataclasses
import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from cot_jax.api.experiment_file import Definition, run_file
from cot_jax.config import stored
from cot_jax.config.recipes import RECIPES, policy_recipe, tuning_recipe
from cot_jax.config.schema import MODES, SCALES, SPECS, Config
from cot_jax.errors import UserError, require_type, unknown
from cot_jax.models.export import bundled_names
from cot_jax.models.pretrained.source import read_settings
from cot_jax.sharding.devices import is_surely_cpu
from cot_jax.tasks.files import is_jsonl
from cot_jax.tasks.registry import TASKS
from cot_jax.tasks.task import Task
from cot_jax.training.experiment import Experiment
from cot_jax.training.parts import Parts

_PACKAGE = "cot_jax.experiments"

Named = str | os.PathLike | type[Task]
"""An experiment's name, its .py or .jsonl file, or a task."""


def experiment_names() -> list[str]:
    """Each starts with the name of its file in experiments/."""
    every_mode = (f"{file}_{mode}" for file in (*TASKS, "qbf10") for mode in MODES)
    return [*every_mode, "smollm_arithmetic", "countdown_rl"]


def load_experiment(
    source: Named,
    settings: Mapping[str, Any] | None = None,
    *,
    scale: str | None = None,
    parts: Parts | None = None,
) -> Experiment:
    """An experiment by name, from a .py or .jsonl file, or around a Task class.

    `settings` go by flag name: `{"train.steps": 500}`. `parts` replace the experiment's own. The
    scale defaults to "small" on a CPU and to "paper" on an accelerator. JAX is not started.
    """
    require_type("settings", settings, Mapping | None, 'a dict such as {"train.steps": 500}')
    require_type("parts", parts, Parts | None, "a cot_jax.Parts")
    require_type("scale", scale, str | None, '"small" or "paper"')
    definition = define(source)
    if parts:
        merged = dataclasses.replace(definition.parts, **parts.given())
        definition = definition._replace(parts=merged)
    if scale is not None or is_surely_cpu((settings or {}).get("mesh.platform", "auto")):
        return _at_scale(definition, "small" if scale is None else scale, settings or {})
    # Which devices there are is known only when JAX starts, so `train` makes the choice.
    valid, refusals = [], []
    for each in SCALES:
        try:
            valid.append(_at_scale(definition, each, settings or {}))
        except UserError as error:
            refusals.append(error)
    if not valid:
        raise refusals[-1]
    return valid[0] if refusals else dataclasses.replace(valid[1], on_cpu=valid[0])


def find_experiment(
    source: Named,
    scale: str,
    settings: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Mapping[str, Any]] | None = None,
) -> Experiment:
    """The scale's recipe, then the experiment's settings, a sweep's by scale, and those given."""
    return _at_scale(define(source), scale, settings or {}, (defaults or {}).get(scale))


def _at_scale(
    definition: Definition,
    scale: str,
    settings: Mapping[str, Any],
    defaults: Mapping[str, Any] | None = None,
) -> Experiment:
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    own_task = definition.parts.task
    own, later = definition.settings.get(scale, {}), {**(defaults or {}), **settings}
    given = {**own, **later}
    if SPECS["rl.group"].convert(given.get("rl.group", 0)):
        given = (
            policy_recipe(scale) | given
            if "rl.group" in own
            else own | policy_recipe(scale) | later
        )
    if own_task and definition.built_in and "task.name" not in settings:
        del given["task.name"]
    for name in ("task.traces", "train.init_from"):
        if isinstance(path := given.get(name), str | os.PathLike) and path:
            given[name] = _anchored(path, bundled=name == "train.init_from")
    # What a built-in experiment sets is a default, which a later release may tune.
    chosen = settings if definition.built_in else given
    if "train.init_from" in own and "model.context" in own:  # Or its start's would replace it.
        chosen = {"model.context": own["model.context"], **chosen}
    recipe, named = RECIPES[scale], {"task.name": own_task.__name__} if own_task else {}
    if isinstance(pretrained := given.get("model.pretrained"), str | os.PathLike) and pretrained:
        recipe = tuning_recipe(scale, given.get("train.tune", "full"))
        given |= _architecture(os.fspath(pretrained), chosen)
    config, names = (
        Config().replace(recipe | named | given),
        frozenset({"mode", "task.name", *chosen}),
    )
    return Experiment(definition.name, scale, config, definition.parts, names)


def _anchored(path: str | os.PathLike, bundled: bool) -> str:
    """A path by which the run and its model find a file from any folder."""
    if not bundled:
        return os.path.abspath(path)
    is_name = path in bundled_names() and not os.path.exists(path)
    return os.fspath(path if is_name else stored.locate(path))


def _architecture(source: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a pretrained model fixes."""
    if os.path.isdir(folder := os.path.abspath(os.path.expanduser(source))):
        source = folder
    fixed = read_settings(source)
    for name in fixed.keys() & chosen:
        if SPECS[name].convert(chosen[name]) != fixed[name]:
            raise UserError(f"--{name} is {fixed[name]} in {source}, and cannot be changed")
    return fixed | {"model.pretrained": source}


def define(source: Named) -> Definition:
    """What a name, a file or a task stands for."""
    if isinstance(source, type):
        return Definition(source.__name__, Parts(task=source), {})
    wanted = "an experiment's name, a .py or .jsonl file, or a subclass of cot_jax.Task"
    require_type("experiment", source, str | os.PathLike, wanted)
    path = Path(source)
    if path.suffix.lower() == ".py":
        return run_file(path)
    if is_jsonl(path.name):
        own = {"task.name": "traces", "task.traces": path}
        return Definition(path.stem, Parts(), dict.fromkeys(SCALES, own))
    if str(source) not in experiment_names():
        raise unknown("experiment", str(source), experiment_names())
    file, _, suffix = str(source).rpartition("_")
    file = str(source) if suffix == "rl" else file
    by_scale = import_module(f"{_PACKAGE}.{file}").SETTINGS
    mode = {"mode": suffix} if suffix in MODES else {}
    settings = {scale: by_scale[scale] | by_scale.get(suffix, {}) | mode for scale in SCALES}
    return Definition(str(source), Parts(), settings, built_in=True)
