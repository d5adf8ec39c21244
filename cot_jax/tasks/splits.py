"""Seeded streams of problems, divided between training and evaluation for good."""

import hashlib
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cot_jax.config.sizes import Size
from cot_jax.errors import UserError
from cot_jax.tasks.example import Example
from cot_jax.tasks.mixture import Mixture
from cot_jax.tasks.task import Task

SPLITS = ("train", "eval")
_ONE_EVAL_IN = 8
_TRIES = 1000

Curriculum = Callable[[int], int]
"""How many of a task's sizes have joined, given how many it has."""


def digest_of(task: Task, problem: Any) -> bytes:
    """What tells a problem from all that are not the same."""
    return hashlib.sha256(task.canonical(problem).encode()).digest()


def split_of(task: Task, problem: Any) -> str:
    """The split that a problem belongs to, whatever the seed, process or release."""
    return "train" if digest_of(task, problem)[0] % _ONE_EVAL_IN else "eval"


def seeded(seed: int, *stream: int) -> random.Random:
    """A generator that is independent of those of other streams."""
    entropy = np.random.SeedSequence(seed, spawn_key=stream)
    return random.Random(entropy.generate_state(4).astype("<u4").tobytes())


def examples(task: Task, split: str, seed: int, *stream: int) -> Iterator[Example]:
    """The `problems`, solved."""
    return map(Example.solved, problems(task, split, seed, *stream))


def problems(
    task: Task, split: str, seed: int, *stream: int, curriculum: Curriculum = int, variants: int = 1
) -> Iterator[Example]:
    """Problems without end, taking the task's sizes in turn.

    Each `stream` is independent of the others. The unnamed one starts with the first size. A
    mixture trains on its tasks by their weights, and evaluates them in turn.
    """
    rng = seeded(seed, SPLITS.index(split), *stream)
    if isinstance(task, Mixture):
        own = [
            problems(member, split, seed, *stream, curriculum=curriculum, variants=variants)
            for member in task.members
        ]
        drawn = (rng.choices(own, task.weights)[0] for _ in itertools.count())
        return map(next, drawn if split == "train" else itertools.cycle(own))
    sizes = task.sizes[: curriculum(len(task.sizes))] if split == "train" else task.eval_sizes
    first = rng.randrange(len(sizes)) if stream else 0
    by_size = [_of_size(task, split, rng, size, variants) for size in sizes]
    return map(next, itertools.islice(itertools.cycle(by_size), first, None))


def _of_size(
    task: Task, split: str, rng: random.Random, size: Size, variants: int
) -> Iterator[Example]:
    """Each problem is followed by those of its variants that fall into its split."""
    while True:
        yield Example.of(task, problem := _sample(task, split, rng, size), size)
        for _ in range(variants - 1):
            if split_of(task, variant := task.variant(rng, problem)) == split:
                yield Example.of(task, variant, size)


def _sample(task: Task, split: str, rng: random.Random, size: Size) -> Any:
    for _ in range(_TRIES):
        problem = task.sample(rng, size)
        if split_of(task, problem) == split and (split == "train" or task._can_be_scored(problem)):
            return problem
    raise UserError(
        f"{task.config.name} has too few problems of size {size} to give the {split} split one; "
        "use a larger --task.size"
    )
