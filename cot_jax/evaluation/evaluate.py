"""Scores a model on sampled problems or a file of them. Hosts share the decoding."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import tqdm

from cot_jax.config.schema import Config
from cot_jax.config.sizes import parse_sizes
from cot_jax.errors import UserError
from cot_jax.evaluation.attempt import Attempt
from cot_jax.evaluation.metrics import Label, Mark, mark, scores
from cot_jax.evaluation.model import Model
from cot_jax.evaluation.runner import Runner
from cot_jax.sharding import hosts
from cot_jax.tasks.files import read_examples
from cot_jax.tasks.splits import examples
from cot_jax.tasks.task import Example, Task


class Evaluation(NamedTuple):
    """The scores, and one attempt to show: this host's first solved one, or else its first."""

    scores: dict[str, Any]
    shown: Attempt | None
    seconds_per_problem: float  # Of this host's decoding. It varies, so it is not a score.


def unseen(task: Task, config: Config) -> Iterator[Example]:
    """The evaluation problems of a config."""
    return itertools.islice(examples(task, "eval", config.seed), config.eval.count)


def from_file(task: Task, path: str, only_own_sizes: bool) -> Iterator[Example]:
    """The problems in a JSONL file: all, or those of the task's sizes."""
    sizes, found = set(map(str, parse_sizes(task.config.size))), False
    for example in read_examples(task, path):
        if not only_own_sizes or str(example.size) in sizes:
            found = True
            yield example
    if not found:
        raise UserError(f"{path} has no problem of size {task.config.size}")


def score(
    model: Model, config: Config, problems: Iterator[Example], count: int | None
) -> Evaluation:
    """Decodes every problem. `count` says how many there are, if that is known."""
    labels: list[Label] = []

    def own_share() -> Iterator[tuple[int, Example]]:
        for number, example in enumerate(problems):
            size = "unknown" if example.size is None else str(example.size)
            labels.append(Label(size, repr(example.answer)))
            if number % jax.process_count() == jax.process_index():
                yield number, example

    share = count and -(-count // jax.process_count())
    runner = Runner(model, config, share or config.eval.count)
    marks: dict[int, Mark] = {}
    best: list[tuple[bool, int, Attempt]] = []
    for number, attempt in tqdm.tqdm(
        runner.attempts(own_share()), "evaluating", share, leave=False, unit="problem", disable=None
    ):
        marks[number] = mark(attempt)
        best = [min([*best, (not attempt.correct, number, attempt)])]

    table = np.zeros((len(labels), len(Mark._fields)), np.int32)
    for number, result in marks.items():
        table[number] = result
    everyone = [Mark(*row) for row in hosts.total(table).tolist()]
    seconds = runner.seconds / max(len(marks), 1)
    return Evaluation(scores(labels, everyone), best[0][2] if best else None, seconds)
