"""Reinforcement learning's source: the model's own samples, weighted by their advantages.

The loss is the usual one. With these weights, its gradient is the group-relative policy gradient.
"""

import dataclasses
import itertools
import logging
import math
import numbers
import time
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from cot_jax.data.blocks import Batch
from cot_jax.errors import UserError
from cot_jax.evaluation.attempt import Attempt
from cot_jax.evaluation.model import Model
from cot_jax.evaluation.runner import Runner
from cot_jax.models.blueprint import Weights
from cot_jax.models.export import Export
from cot_jax.pencil.mode import Mode
from cot_jax.pencil.rows import Packer, Rows
from cot_jax.pencil.tree import Nodes, build_tree
from cot_jax.sharding import hosts
from cot_jax.sharding.mesh import replicated, row_sharding
from cot_jax.tasks.example import Example
from cot_jax.tasks.splits import SPLITS, problems, seeded
from cot_jax.tasks.task import defines
from cot_jax.training.experiment import Experiment
from cot_jax.training.step import Trainer

_logger = logging.getLogger(__name__)
_IDLE_STEPS = 10  # In a row without an advantage, before a warning.
_DRAWS = len(SPLITS) + 2  # The random stream after that of sampled frames.


class Rollout(NamedTuple):
    """One sample, in JSON's types."""

    place: Sequence[int]  # The problem's index in the step, and the sample's in its group.
    prompt: list[int]
    trace: list[int]
    status: str
    correct: bool
    reward: float  # After the costs.
    log_prob: float
    context: int

    @property
    def targets(self) -> int:
        return len(self.trace) + (self.status == "done")


def advantages(rollouts: Sequence[Rollout], group: int) -> np.ndarray:
    """How much more each got than its group's mean. It is exactly 0 where all got the same."""
    rewards = np.array([rollout.reward for rollout in rollouts]).reshape(-1, group)
    rewards -= rewards[:, :1].copy()
    return (rewards - rewards.mean(1, keepdims=True)).ravel()


class Rollouts:
    """Makes a run's batches. Each is a function of the config, the step and the weights."""

    def __init__(self, experiment: Experiment, trainer: Trainer) -> None:
        self._experiment, self._trainer, self._config = experiment, trainer, experiment.config
        self._gather = jax.jit(lambda weights: weights, out_shardings=replicated(trainer.mesh))
        self._network = trainer.blueprint.network  # Another object would be compiled anew.

    def batches(self, weights: Callable[[], Weights], start: int) -> Generator[Batch, None, None]:
        """From step `start` on. `weights` is asked when a batch is, and gives the newest."""
        trained_since, idle = time.perf_counter(), 0
        for step in range(start, self._config.train.steps):
            newest = jax.block_until_ready(weights())
            began = time.perf_counter()
            rollouts, sampling = self.sample(newest, step)
            rows, lost = self.pack(rollouts)
            now = time.perf_counter()
            seconds = now - trained_since
            speed = {"samples_per_second": len(rollouts) / seconds}
            speed["sampling_share"] = sampling / seconds
            speed["data_wait"] = (now - began - sampling) / seconds
            trained_since = now
            figures = _figures(rollouts, self._config.rl.group)
            if (idle := 0 if figures["learnt_from"] else idle + 1) == _IDLE_STEPS:
                _logger.warning(
                    "warning: for %d steps no sample did better than others of its problem, so "
                    "nothing was learnt; %.0f%% are right, and %.0f%% reach --rl.budget or "
                    "--model.context",
                    *(idle, 100 * figures["solved"], 100 * figures["unfinished"]),
                )
            yield Batch(rows, lost, figures | speed)

    def sample(self, weights: Weights, step: int) -> tuple[list[Rollout], float]:
        """Every host's samples for a step, in order, and the seconds of this one's decoder."""
        experiment, rl, seed = self._experiment, self._config.rl, self._config.seed
        settings = {"eval.samples": rl.group, "eval.budget": rl.budget, "eval.top_k": 0}
        settings |= {"eval.temperature": 1, "seed": seeded(seed, _DRAWS, step).getrandbits(32)}
        local = jax.tree.map(lambda x: x.addressable_data(0), self._gather(weights))
        export = Export(self._config, False, experiment.vocabulary, local, self._network)  # type: ignore[arg-type]
        drawn = enumerate(map(_untaught, problems(experiment.task, "train", seed, step)))
        own = list(itertools.islice(drawn, jax.process_index(), rl.problems, jax.process_count()))
        runner = Runner(Model(export, experiment.task), self._config.replace(settings), len(own))
        made = list(map(self._rollout, runner.attempts(own)))
        return sorted(Rollout(*x) for each in hosts.gather(made) for x in each), runner.seconds

    def tree(self, rollout: Rollout) -> Nodes:
        """It ends where the sample did, however that was."""
        erases, markers = Mode(self._config.mode).erases, self._experiment.vocabulary.markers
        return build_tree(rollout.prompt, rollout.trace, erases, markers, rollout.status == "done")

    def pack(self, rollouts: Sequence[Rollout]) -> tuple[Rows, float]:
        """The sharded rows, and the share of targets that found no room in them."""
        (count, length), parts = self._trainer.shape, self._trainer.parts
        packer, lost = Packer(length, count), 0
        weighted = zip(rollouts, advantages(rollouts, self._config.rl.group), strict=True)
        for rollout, advantage in weighted:
            if advantage and rollout.targets and not packer.add(self.tree(rollout), advantage):
                lost += rollout.targets
        # The trainer's parts fill up one after another, so that it can skip the empty ones.
        order = np.arange(count).reshape(parts, -1).T.ravel()
        sharding = row_sharding(self._trainer.mesh)
        placed = (
            jax.make_array_from_callback((count, length), sharding, field[order].__getitem__)
            for field in packer.rows()
        )
        return Rows(*placed), lost / max(sum(rollout.targets for rollout in rollouts), 1)

    def _rollout(self, attempt: Attempt) -> Rollout:
        assert attempt._example
        config, vocabulary, correct = self._config, self._experiment.vocabulary, attempt.correct
        task, problem = attempt._example.task, attempt.problem
        reward = task.reward_for(problem, attempt.answer, bool(correct), attempt.trace)
        if not (isinstance(reward, numbers.Real) and math.isfinite(reward)):
            raise UserError(f"`reward_for` must give a finite number, not {reward!r}")
        cost = config.rl.token_cost * attempt.tokens / config.rl.budget
        cost += config.rl.context_cost * attempt.max_context / config.model.context
        was_asked = attempt.log_prob is not None
        return Rollout(
            place=(attempt.index, attempt.sample),
            prompt=vocabulary.encode_prompt(attempt.prompt).tolist() if was_asked else [],
            trace=vocabulary.encode(attempt.trace).tolist(),
            status=attempt.status,
            correct=bool(correct),
            reward=float(reward) - cost,
            log_prob=attempt.log_prob or 0.0,
            context=attempt.max_context,
        )


def _untaught(example: Example) -> Example:
    """Spares the teacher's work, where the checker does without it."""
    return dataclasses.replace(example, is_solved=defines(example.task, "accepts_answer"))


def _figures(rollouts: Sequence[Rollout], group: int) -> dict[str, float]:
    statuses = np.array([rollout.status for rollout in rollouts])
    if all(statuses == "out_of_range"):
        raise UserError(
            "none of a step's problems is in the model's range; "
            "raise --model.context, or lower --task.size"
        )
    each = {
        "reward": [rollout.reward for rollout in rollouts],
        "solved": [rollout.correct for rollout in rollouts],
        "length": [len(rollout.trace) for rollout in rollouts],
        "context": [rollout.context for rollout in rollouts],
        "learnt_from": advantages(rollouts, group) != 0,
        "malformed": statuses == "malformed",
        "unfinished": np.isin(statuses, ("budget", "context_overflow", "out_of_range")),
    }
    targets = max(sum(rollout.targets for rollout in rollouts), 1)
    entropy = -sum(rollout.log_prob for rollout in rollouts) / targets
    return {name: float(np.mean(values)) for name, values in each.items()} | {"entropy": entropy}
