"""Seeded streams of problems, divided between training and evaluation for good."""

import hashlib
import itertools
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from cot_jax.config.sizes import Size
from cot_jax.errors import UserError
from cot_jax.tasks.task import Example, Task, work

SPLITS = ("train", "eval")
_ONE_EVAL_IN = 8
_TRIES = 1000


def split_of(task: Task, problem: Any) -> str:
    """The split that a problem belongs to, whatever the seed, process or release."""
    digest = hashlib.sha256(task.canonical(problem).encode()).digest()
    return "train" if digest[0] % _ONE_EVAL_IN else "eval"


def examples(
    task: Task, split: str, seed: int, *stream: int, first_sizes: int | None = None
) -> Iterator[Example]:
    """Solved problems without end, taking the task's sizes, or the first few, in turn.

    Each `stream` is independent of the others. The unnamed one starts with the first size.
    """
    entropy = np.random.SeedSequence(seed, spawn_key=(SPLITS.index(split), *stream))
    rng = random.Random(entropy.generate_state(4).astype("<u4").tobytes())
    sizes = task.sizes[:first_sizes]
    first = rng.randrange(len(sizes)) if stream else 0
    for size in itertools.islice(itertools.cycle(sizes), first, None):
        yield work(task, _sample(task, split, rng, size), size)


def _sample(task: Task, split: str, rng: random.Random, size: Size) -> Any:
    for _ in range(_TRIES):
        problem = task.sample(rng, size)
        if split_of(task, problem) == split:
            return problem
    raise UserError(
        f"{task.config.name} has too few problems of size {size} to give the {split} split one; "
        "use a larger --task.size"
    )
