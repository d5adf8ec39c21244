"""Has a model write its trace for each of a stream of problems."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cot_jax.config.schema import Config
from cot_jax.decoding.choice import Sampling
from cot_jax.decoding.decoder import Request
from cot_jax.evaluation.attempt import Attempt, judge
from cot_jax.evaluation.model import Model, decoder_for
from cot_jax.evaluation.verify import right_prefixes
from cot_jax.pencil.rule import longest_context, remainder
from cot_jax.pencil.tree import build_tree
from cot_jax.pencil.vocabulary import UnknownTokenError
from cot_jax.sharding.devices import local_devices
from cot_jax.tasks.task import Example

_VERIFIED_TOGETHER = 64


class _Job(NamedTuple):
    number: int
    example: Example
    prompt: np.ndarray
    budget: int
    known: tuple[str, ...] = ()  # The start of the trace, where it needs no decoding.


class Runner:
    """Decodes about `count` problems under a config's `eval` settings."""

    def __init__(self, model: Model, config: Config, count: int) -> None:
        self._model, self._config, self._vocabulary = model, config, model.export.vocabulary
        self._devices, self._network = local_devices(config.mesh), model.network(config)
        self._decoder = decoder_for(config, self._vocabulary.markers, self._devices, count)
        self.seconds = 0.0  # In the decoder's loop so far.

    def attempts(
        self,
        numbered: Iterable[tuple[int, Example]],
        watch: Callable[[list[str]], None] | None = None,
    ) -> Iterator[tuple[int, Attempt]]:
        """Each problem's attempt with its number, in the order they finish."""
        config, decode = self._config, self._vocabulary.decode
        refused: list[tuple[int, Attempt]] = []
        jobs = self._jobs(numbered, refused)
        if config.eval.skip_verified and not config.eval.temperature and not watch:
            jobs = self._with_known_starts(jobs)
        flying: dict[int, _Job] = {}
        for outcome in self._decoder.decode(
            self._network,
            (self._request(flying.setdefault(job.number, job)) for job in jobs),
            Sampling(config.eval.temperature, config.eval.top_k, config.seed),
            watch and (lambda _, ids: watch(decode(ids))),
        ):
            job = flying.pop(outcome.problem)
            self.seconds += outcome.seconds
            trace = [*job.known, *decode(outcome.trace)]
            before = longest_context(job.example.prompt, job.known, self._decoder.erase)
            longest = max(before, outcome.max_context)
            task, status = self._model.task, outcome.status
            yield job.number, judge(task, job.example, config.mode, status, trace, longest)
        yield from refused

    def _jobs(
        self, numbered: Iterable[tuple[int, Example]], refused: list[tuple[int, Attempt]]
    ) -> Iterator[_Job]:
        for number, worded in numbered:
            example = worded.as_seen(self._vocabulary)
            if reason := out_of_range(self._model, example, whole_trace=False):
                # Scoring needs only the reference's length to be other than 0.
                brief = example._replace(trace=example.trace[:1])
                refused.append((number, Attempt(brief, brief.trace, "out_of_range", reason=reason)))
                continue
            expected = len(example.written(self._config.mode))
            if example.answer is None:  # There is no reference to go by.
                expected = 2 * self._config.model.context
            budget = self._config.eval.budget or 2 * expected + 256
            yield _Job(number, example, self._vocabulary.encode_prompt(example.prompt), budget)

    def _request(self, job: _Job) -> Request:
        left = remainder(job.known) if self._decoder.erase else job.known
        context = np.concatenate([job.prompt, self._vocabulary.encode(left)])
        return Request(job.number, context, job.budget - len(job.known))

    def _with_known_starts(self, jobs: Iterator[_Job]) -> Iterator[_Job]:
        erase, vocabulary = self._decoder.erase, self._vocabulary
        while group := list(itertools.islice(jobs, _VERIFIED_TOGETHER)):
            traces = [self._reachable(job) for job in group]
            trees = [
                build_tree(job.prompt, vocabulary.encode(trace), erase, vocabulary.markers)
                for job, trace in zip(group, traces, strict=True)
            ]
            right = right_prefixes(self._network, trees, self._config, self._devices)
            for job, trace, count in zip(group, traces, right, strict=True):
                yield job._replace(known=tuple(trace[:count]))

    def _reachable(self, job: _Job) -> list[str]:
        """A start of the reference trace that is within both the budget and the context."""
        trace = job.example.written(self._config.mode)[: job.budget]
        capacity = self._decoder.capacity
        fits = longest_context(job.example.prompt, trace, self._decoder.erase) <= capacity
        return trace if fits else trace[: capacity - len(job.prompt)]


def out_of_range(model: Model, example: Example, whole_trace: bool) -> str:
    """Why a problem is beyond a model, or nothing. Its context must hold the prompt, or all."""
    config, vocabulary = model.export.config, model.export.vocabulary
    trace = example.written(config.mode)
    try:
        vocabulary.encode_prompt(example.prompt)
        vocabulary.encode(trace)
    except UnknownTokenError as error:
        return f"{error} of this model, which learnt size {config.task.size}"
    needed = longest_context(example.prompt, trace if whole_trace else (), config.mode == "pencil")
    if needed > config.model.context:
        return f"it needs a context of {needed} tokens, and this model's is {config.model.context}"
    return ""
