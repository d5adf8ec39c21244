"""The flags and the output that the commands on single problems share."""

import os
from typing import TYPE_CHECKING, Any

from cot_jax.cli.options import Options, note, say
from cot_jax.errors import UserError, unknown

if TYPE_CHECKING:
    from etils import epath

    from cot_jax.api.solution import Solution
    from cot_jax.evaluation.attempt import Attempt
    from cot_jax.evaluation.model import Model
    from cot_jax.tasks.files import Source
    from cot_jax.training.experiment import Experiment

DECODING_FLAGS = (
    "seed",
    "eval.budget",
    "eval.temperature",
    "eval.top_k",
    "mesh.platform",
    "model.precision",
    "model.context",
    "task.name",
    "task.options",
    "experimental.",
)


def declare_task(options: Options) -> None:
    """For commands that need a task and no model."""
    options.add("task", str, "A built-in task, such as qbf, sat20, einstein or hanoi.")
    options.add("exp", str, "In place of --task: an experiment's name, or your own task's file.")
    options.add_settings(("mode", "task.size", "task.mix", "task.options", "task.traces"))


def chosen_task(options: Options) -> "Experiment":
    """The experiment that --task or --exp names."""
    from cot_jax.api.experiments import find_experiment
    from cot_jax.tasks.registry import TASKS

    if bool(options["task"]) == bool(options["exp"]):
        raise UserError("give either --task, as in --task=qbf, or --exp")
    if options["task"] and options["task"] not in TASKS:
        raise unknown("task", options["task"], TASKS)
    source = options["exp"] or f"{options['task']}_pencil"
    return find_experiment(source, "small", options.settings())


def declare_model(options: Options) -> None:
    """For commands that run a trained model."""
    options.add("model", str, "A bundled model such as qbf, a workdir or an exported folder.")
    options.add("exp", str, "The file of your own task or network, if the model has one.")
    options.add_settings(DECODING_FLAGS)


def chosen_model(options: Options) -> "Model":
    """The model that --model names, in a process that is ready to run it."""
    from cot_jax.api.inference import load_model

    tune(options)
    return load_model(options["model"], options["exp"])


def tune(options: Options) -> None:
    """A command owns its process, and so may tune it."""
    from cot_jax.sharding.devices import tune_process

    tune_process(options["mesh.platform"] or "auto")


def declare_problem(options: Options) -> None:
    """For commands that take one problem and show its trace."""
    options.add("text", str, "The problem itself, in place of FILE.")
    options.add("json", bool, "Print JSON alone.")
    options.add("html", str, "Write the trace viewer to this file.")
    options.add("watch", bool, "Show the writing and erasing on stderr.")


def are_many(options: Options) -> bool:
    """Whether several files, or a .jsonl one, are given."""
    from cot_jax.tasks.files import is_jsonl

    paths = options.arguments
    many = options["text"] is None and (len(paths) > 1 or any(map(is_jsonl, paths)))
    if many and (options["html"] or options["watch"]):
        raise UserError("--html and --watch show one problem, and a .jsonl file or a list has many")
    return many


def problem_path(options: Options) -> str | None:
    """FILE, or None where --text stands in for it."""
    if len(options.arguments) + (options["text"] is not None) != 1:
        raise UserError("give one problem: a FILE, - for standard input, or --text='...'")
    return options.arguments[0] if options.arguments else None


def problem_source(options: Options) -> "Source":
    """The text of the problem."""
    from cot_jax.tasks.files import Source, read_source

    path = problem_path(options)
    return Source("--text", options["text"]) if path is None else read_source(path)


def new_file(flag: str, name: str, *inputs: str | None) -> "epath.Path":
    """Where a flag's output goes, with its folder made. It must not replace an input."""
    from cot_jax.config import stored

    path = stored.locate(name)
    if path.is_dir() or os.path.realpath(path) in map(os.path.realpath, filter(None, inputs)):
        raise UserError(f"--{flag}={name} is a folder or an input; name a new file")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def save_view(options: Options, solution: "Solution") -> None:
    """Writes --html, if it was given."""
    if options["html"]:
        solution.view.save(options["html"])
        note(f"wrote {options['html']}")


def assignment_field(attempt: "Attempt") -> dict[str, Any]:
    """What a result in JSON has more, if its task is satisfiability."""
    from cot_jax.tasks.logic.sat import Sat

    is_sat = attempt._example and isinstance(attempt._example.task, Sat)
    return {"assignment": attempt.assignment} if is_sat else {}


def print_json(value: Any) -> None:
    """One line."""
    from cot_jax.config.stored import json_line

    say(json_line(value))
