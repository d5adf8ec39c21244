"""Using a trained model: loading it, having it solve a problem, and scoring it."""

import itertools
import os
from collections.abc import Callable, Mapping
from typing import Any

from cot_jax.config import stored
from cot_jax.config.schema import Config
from cot_jax.errors import UserError
from cot_jax.evaluation.attempt import Attempt
from cot_jax.evaluation.evaluate import from_file, score, unseen
from cot_jax.evaluation.model import Model, find_export, open_model
from cot_jax.evaluation.runner import Runner, out_of_range
from cot_jax.jobs.experiments import find_task_class
from cot_jax.jobs.solution import Solution, of_attempt
from cot_jax.models.pretrained.publish import publish
from cot_jax.sharding.devices import start
from cot_jax.tasks.files import Source
from cot_jax.tasks.registry import make_task
from cot_jax.tasks.task import Example, Task, prompt_of, work

DECODING = ("seed", "eval.", "experimental.", "mesh.platform", "model.precision")
"""The settings that a trained model leaves open, by the starts of their names."""


def load_model(
    source: str | os.PathLike, experiment: str | os.PathLike | type[Task] | None = None
) -> Model:
    """A bundled model, or that in a workdir or folder. For your own task, give its file too."""
    return open_model(source, find_task_class(experiment) if experiment else None)


def solve(model: Model, text: str, settings: Mapping[str, Any] | None = None) -> Solution:
    """Has a model solve the problem in `text`, and checks its answer against the exact solver."""
    example = pose(model, Source("the text", text))[1]
    return attempt(model, example, settings or {})


def evaluate(
    model: Model,
    settings: Mapping[str, Any] | None = None,
    problems: str | os.PathLike | None = None,
) -> dict[str, Any]:
    """Scores a model on unseen problems, or on those in a JSONL file. Returns what eval.json holds.

    With a file, the settings `task.size` and `eval.count` narrow down its problems.
    """
    settings = settings or {}
    config = _configured(model, settings, "task.")
    same = config.task == model.task.config
    task = model.task if same else make_task(config, _own_class(model))
    if problems is None:
        return score(model, config, unseen(task, config), config.eval.count).scores
    count = config.eval.count if "eval.count" in settings else None
    listed = itertools.islice(from_file(task, os.fspath(problems), "task.size" in settings), count)
    return score(model, config, listed, count).scores


def export(source: str | os.PathLike, folder: str | os.PathLike) -> str:
    """Writes the tuned language model in a workdir as a Hugging Face folder, and gives its path."""
    path = stored.locate(folder)
    publish(find_export(source), path)
    return os.fspath(path)


def pose(model: Model, source: Source) -> tuple[Any, Example]:
    """A user's problem as written, and as the model is to see it.

    A prompt that is out of the model's range is not solved, as that may take long.
    """
    task, vocabulary = model.task, model.export.vocabulary
    with source.blamed():
        problem = task.parse(source.text)
        adapted = task.adapt(problem)
        unsolved = Example(adapted, None, prompt_of(task, adapted), [], None)
        unsolved = unsolved.as_seen(vocabulary)
        beyond = out_of_range(model, unsolved, whole_trace=False)
        return problem, unsolved if beyond else work(task, adapted).as_seen(vocabulary)


def attempt(
    model: Model,
    example: Example,
    settings: Mapping[str, Any],
    watch: Callable[[list[str]], None] | None = None,
) -> Solution:
    """The model's solution of a posed problem."""
    config = _configured(model, settings)
    if reason := out_of_range(model, example, whole_trace=True):
        made = Attempt(example, example.written(config.mode), "out_of_range", reason=reason)
    else:
        [(_, made)] = Runner(model, config, 1).attempts([(0, example)], watch)
    return of_attempt(made, config.mode)


def _configured(model: Model, settings: Mapping[str, Any], *further: str) -> Config:
    trained = model.export.config
    config = Config(trained.mode, task=trained.task, model=trained.model).replace(settings)
    for name in settings:
        if not name.startswith((*DECODING, *further)):
            raise UserError(f"{name} cannot be changed for a trained model")
    start(config.mesh)
    return config


def _own_class(model: Model) -> type[Task] | None:
    return type(model.task) if model.export.own_task else None
