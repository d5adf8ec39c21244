"""Using a trained model: loading it, sampling from it, and scoring it."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cot_jax.api.experiments import Named, define
from cot_jax.api.solution import Solution, text_source
from cot_jax.config import stored
from cot_jax.config.schema import Config
from cot_jax.config.sizes import parse_sizes
from cot_jax.data.blocks import tree_of
from cot_jax.data.source import WeightedTrace, tokens_in
from cot_jax.errors import UserError, require_type, unknown
from cot_jax.evaluation.attempt import Attempt
from cot_jax.evaluation.evaluate import score
from cot_jax.evaluation.forcing import force
from cot_jax.evaluation.model import Model
from cot_jax.evaluation.runner import Runner
from cot_jax.models.export import find_folder, load_export
from cot_jax.models.pretrained.publish import publish
from cot_jax.nn.network import Network
from cot_jax.pencil.mode import Mode
from cot_jax.pencil.rule import first_malformed
from cot_jax.pencil.text import blame
from cot_jax.sharding.devices import local_devices, start
from cot_jax.tasks.example import Example
from cot_jax.tasks.mixture import member_configs, members_of
from cot_jax.tasks.options import merged_options, options_of
from cot_jax.tasks.problems import read_problem, read_problems
from cot_jax.tasks.registry import make_task
from cot_jax.tasks.splits import SPLITS
from cot_jax.tasks.splits import problems as sampled
from cot_jax.training.parts import Parts

_OPEN = (
    "seed",
    "eval.",
    "experimental.",
    "mesh.platform",
    "model.precision",
    "model.context",
    "task.",
)
"""The settings that a trained model leaves open, by the starts of their names."""

Settings = Mapping[str, Any] | None
Problems = str | os.PathLike | Iterable[str] | None
"""A JSONL file, texts as `solve` takes them, or None for `eval.count` of the task's own."""


def load_model(
    source: str | os.PathLike, experiment: Named | type[Network] | Parts | None = None
) -> Model:
    """A bundled model, or that in a workdir or folder.

    For your own task or network, give its file, its class or your `Parts` too.
    """
    if isinstance(experiment, type) and issubclass(experiment, Network):
        experiment = Parts(network=experiment)
    parts = experiment if isinstance(experiment, Parts) else Parts()
    if experiment and not isinstance(experiment, Parts):
        parts = define(experiment).parts
    found = load_export(find_folder(source), parts.network)
    if found.own_task and parts.task is None:
        name = found.config.task.name
        raise UserError(f"{source} learnt your own task {name}; give its file again with --exp")
    own = parts.task if found.own_task else None
    return Model(found, make_task(found.config, own), own)


def solve(model: Model, text: str, settings: Settings = None) -> Solution:
    """Has a model solve the problem in `text`, and checks its answer."""
    model, config = configured(model, settings)
    example = read_problem(model.task, text_source(text))
    runner = Runner(model, config.replace({"eval.samples": 1}), 1, whole_trace=True)
    [attempt] = runner.attempts([(0, example)])
    return Solution.of(attempt)


def sample(
    model: Model, problems: Problems = None, settings: Settings = None, *, split: str = "eval"
) -> list[Solution]:
    """`eval.samples` solutions of each problem, in order. `split` picks the task's own problems."""
    model, config = configured(model, settings)
    listed = list(_examples(model, config, problems, settings or {}, split))
    attempts = Runner(model, config, len(listed)).attempts(enumerate(listed))
    return sorted(map(Solution.of, attempts), key=lambda made: (made.index, made.sample))


def evaluate(model: Model, settings: Settings = None, problems: Problems = None) -> dict[str, Any]:
    """Scores a model on unseen problems, or on those given. Returns what eval.json holds.

    With given problems, the settings `task.size` and `eval.count` narrow them down.
    """
    return scored(model, settings, problems, lambda _: None)


def scored(
    model: Model, settings: Settings, problems: Problems, each: Callable[[Attempt], None]
) -> dict[str, Any]:
    """The same, and `each` is shown every attempt."""
    model, config = configured(model, settings)
    count = config.eval.count if problems is None or "eval.count" in (settings or {}) else None
    listed = _examples(model, config, problems, settings or {}, "eval")
    return score(model, config, listed, count, each).scores


def log_probs(
    model: Model, prompts: Sequence[Any], traces: Sequence[Any], settings: Settings = None
) -> list[np.ndarray]:
    """For each trace, the model's log-probability of every token and then of the end token.

    Each prompt is a list of tokens, or a problem's text. After a [RETURN] with no match, nothing
    follows.
    """
    model, config = configured(model, settings)
    require_type("prompts", prompts, list | tuple, "a list, with an entry for each trace")
    require_type("traces", traces, list | tuple, "a list of traces")
    if len(prompts) != len(traces):
        raise UserError(f"there are {len(prompts)} prompts for {len(traces)} traces")
    mode, trees = Mode.PENCIL if Mode(config.mode).erases else Mode.COT, []
    for prompt, trace in zip(prompts, map(tokens_in, traces), strict=True):
        if isinstance(prompt, str):
            prompt = read_problem(model.task, text_source(prompt)).prompt
        finished = not mode.erases or first_malformed(trace) is None
        taught = WeightedTrace(tokens_in(prompt, "prompt"), trace, finished=finished)
        trees.append(tree_of(taught, model.export.vocabulary, mode))
        if (needed := int(trees[-1].position.max()) + 1) > config.model.context:
            cause = f"a context of {needed} tokens outgrows model.context={config.model.context}"
            raise UserError(blame(cause, taught.prompt))
    forced = force(model.predictor(config), trees, local_devices(config.mesh))
    return [found.log_probs for found in forced]


def export(source: str | os.PathLike, folder: str | os.PathLike) -> str:
    """Writes the tuned language model in a workdir as a Hugging Face folder, and gives its path."""
    path = stored.locate(folder)
    publish(load_export(find_folder(source)), path)
    return os.fspath(path)


def configured(model: Model, settings: Settings) -> tuple[Model, Config]:
    """The model with its task as the settings have it, but for the sizes, and the whole config."""
    require_type("model", model, Model, "what load_model gives, or a run's .model")
    require_type("settings", settings, Mapping | None, 'a dict such as {"eval.count": 50}')
    trained, settings = model.export.config, settings or {}
    config = Config(trained.mode, task=trained.task, model=trained.model)
    members = {member.name: member for member in member_configs(trained.task)}
    picked = str(settings.get("task.name", trained.task.name)).split("+")
    picked = [name.strip() for name in picked]
    if len(members) > 1 and picked != list(members):
        for name in sorted(set(picked) - members.keys()):
            raise unknown("task of this model", name, members)
        sizes = "+".join(members[name].size for name in picked)
        narrowed = {"task.name": "+".join(picked), "task.size": sizes}
        options = options_of([x for x in members_of(model.task) if x.config.name in picked])
        config = config.replace(
            narrowed | {"task.weights": "", "task.extra_sizes": "", "task.options": options}
        )
        own = model.own_task if model.own_task and model.own_task.__name__ in picked else None
        model = Model(model.export, make_task(config, own), own)
    stored_task, config = config.task, config.replace(settings)
    for name in settings:
        if not name.startswith(_OPEN):
            raise UserError(f"{name} cannot be changed for a trained model")
    known = config
    if config.task.name == stored_task.name:
        if "task.options" in settings:
            config = config.replace({"task.options": merged_options(stored_task, config.task)})
        # Given problems are put as the model knows them, whatever sizes are picked from them.
        known = config.replace({"task.size": stored_task.size})
    if known.task != stored_task:
        model = Model(model.export, make_task(known, model.own_task), model.own_task)
    start(config.mesh)
    return model, config


def _examples(
    model: Model, config: Config, problems: Problems, settings: Mapping[str, Any], split: str
) -> Iterator[Example]:
    if split not in SPLITS:
        raise unknown("split", str(split), SPLITS)
    if isinstance(problems, Mapping):
        raise UserError("problems must be a JSONL file or a list of texts; a dict is for settings=")
    task = model.task
    if problems is None:
        if "task.size" in settings:
            task = make_task(config, model.own_task)
            for member in members_of(task):
                member.eval_sizes = member.sizes
        return itertools.islice(sampled(task, split, config.seed), config.eval.count)
    if isinstance(problems, str | os.PathLike):
        name = os.fspath(problems)
        listed = read_problems(task, name)
    else:
        require_type("problems", problems, Iterable, "a JSONL file, or a list of texts")
        name, texts = "the list", enumerate(problems)
        listed = (read_problem(task, text_source(x, f"problem {k}")) for k, x in texts)
    kept = _of_sizes(listed, config, name, "task.size" in settings)
    return itertools.islice(kept, config.eval.count if "eval.count" in settings else None)


def _of_sizes(
    listed: Iterable[Example], config: Config, name: str, narrow: bool
) -> Iterator[Example]:
    sizes = {x.name: set(map(str, parse_sizes(x.size))) for x in member_configs(config.task)}
    found = False
    for example in listed:
        if not narrow or str(example.size) in sizes.get(example.task.config.name, ()):
            found = True
            yield example
    if not found:
        raise UserError(f"{name} has no problem" + f" of size {config.task.size}" * narrow)
