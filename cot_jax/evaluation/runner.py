"""Has a model write its traces for a stream of problems."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cot_jax.config.schema import Config
from cot_jax.decoding.choice import Sampling
from cot_jax.decoding.decoder import HISTORY, Request
from cot_jax.errors import UserError
from cot_jax.evaluation.attempt import Attempt, judge
from cot_jax.evaluation.following import Follower, Output
from cot_jax.evaluation.forcing import force
from cot_jax.evaluation.model import Model, check_slots, decoder_for
from cot_jax.evaluation.reach import admit
from cot_jax.pencil.mode import Mode
from cot_jax.pencil.rule import longest_context, remainder
from cot_jax.pencil.tree import build_tree
from cot_jax.sharding.devices import local_devices
from cot_jax.tasks.example import Example
from cot_jax.tasks.problems import OnError, stop
from cot_jax.tasks.streaming import KEPT_TOKENS, is_long

_logger = logging.getLogger(__name__)
_VERIFIED_TOGETHER, _VERIFIED_TOKENS = 64, 1_000_000  # A group ends with whichever comes first.
_MOST_TOKENS = 2**31 - 2**16  # A slot counts them in 32 bits.

Watch = Callable[[Example], Callable[[list[str]], None]]
"""Is shown a problem as its decoding starts, and gives what is to be told the new tokens."""


class _Job(NamedTuple):
    example: Example
    place: tuple[int, int]  # The problem's index, and the sample's.
    prompt: np.ndarray
    budget: int
    known: tuple[str, ...] = ()  # The start of the trace, where it needs no decoding.
    log_probs: np.ndarray = np.zeros(0, np.float32)  # Of that start.


class _Siblings:
    """The samples of a problem are much alike, so the earlier ones make drafts for the later."""

    def __init__(self, samples: int) -> None:
        self._samples = samples
        self._finished: dict[int, tuple[int, np.ndarray]] = {}  # By problem: how many, and what.

    def in_turns(self, jobs: Iterator[_Job], slots: int) -> Iterator[_Job]:
        """The first sample of enough problems to fill the slots, then their second, and so on."""
        at_once = slots * self._samples if self._samples > 1 else 1
        while some := list(itertools.islice(jobs, at_once)):
            yield from sorted(some, key=lambda job: job.place[1])

    def hint(self, job: _Job) -> np.ndarray:
        return self._finished[job.place[0]][1] if job.place[0] in self._finished else job.prompt[:0]

    def add(self, job: _Job, trace: np.ndarray) -> None:
        tokens = np.concatenate([self.hint(job), job.prompt, trace[:HISTORY]])[-HISTORY:]
        count = self._finished.pop(job.place[0], (0,))[0] + 1
        if count < self._samples:
            self._finished[job.place[0]] = count, tokens


class Runner:
    """Decodes about `count` problems under a config's `eval` settings.

    With `whole_trace`, a problem is out of range unless the teacher's trace fits the context.
    """

    def __init__(self, model: Model, config: Config, count: int, whole_trace: bool = False) -> None:
        self._model, self._config, self._vocabulary = model, config, model.export.vocabulary
        self._mode, self._whole_trace = Mode(config.mode), whole_trace
        self._devices, self._predictor = local_devices(config.mesh), model.predictor(config)
        check_slots(config, self._devices)
        attempts = max(count, 1) * config.eval.samples
        self._decoder = decoder_for(config, self._vocabulary.markers, self._devices, attempts)
        self.seconds = 0.0  # In the decoder's loop so far.
        if config.eval.samples > 1 and not config.eval.temperature:
            _logger.warning("warning: greedy samples are all the same; give --eval.temperature")

    def attempts(
        self,
        indexed: Iterable[tuple[int, Example]],
        watch: Watch | None = None,
        on_error: OnError = stop,
        output: Output | None = None,
    ) -> Iterator[Attempt]:
        """`eval.samples` attempts at each problem, in the order they finish."""
        config, decode = self._config, self._vocabulary.decode
        refused = collections.deque[Attempt]()
        jobs = self._jobs(indexed, refused, on_error)
        if config.eval.skip_verified and not config.eval.temperature and not watch:
            jobs = self._with_known_starts(jobs)
        siblings = _Siblings(config.eval.samples)
        jobs = siblings.in_turns(jobs, self._decoder.slots * len(self._decoder.devices))
        flying: dict[int, tuple[_Job, Follower]] = {}

        def request(job: _Job) -> Request:
            number, example = _stream(*job.place), job.example
            follower = Follower(example, decode, watch(example) if watch else None, output)
            flying[number] = job, follower
            left = remainder(job.known) if self._mode.erases else job.known
            context = np.concatenate([job.prompt, self._vocabulary.encode(left)])
            kept = {"keep": KEPT_TOKENS} if is_long(example.task, example.problem) else {}
            budget = job.budget - len(job.known)
            return Request(number, context, budget, hint=siblings.hint(job), **kept)

        def show(number: int, ids: np.ndarray) -> None:
            flying[number][1].tell(ids)

        choice = Sampling.of(config.eval.temperature, config.eval.top_k, config.seed)
        for decoded in self._decoder.decode(self._predictor, map(request, jobs), choice, show):
            job, follower = flying.pop(decoded.problem)
            trace = decode(np.concatenate([self._vocabulary.encode(job.known), decoded.trace]))
            self.seconds += decoded.seconds
            siblings.add(job, decoded.trace)
            before = longest_context(job.example.prompt, job.known, self._mode.erases)
            yield judge(
                job.example,
                self._mode,
                decoded.status,
                trace,
                max(before, decoded.max_context),
                log_probs=np.concatenate([job.log_probs, decoded.log_probs]),
                index=job.place[0],
                sample=job.place[1],
                referee=follower.finish(trace),
                dropped=decoded.dropped,
            )
            while refused:
                yield refused.popleft()
        yield from refused

    def _jobs(
        self,
        indexed: Iterable[tuple[int, Example]],
        refused: collections.deque[Attempt],
        on_error: OnError,
    ) -> Iterator[_Job]:
        config, samples = self._config, range(self._config.eval.samples)
        for index, given in indexed:
            try:
                example, reason = admit(self._model, config, given, self._whole_trace)
            except UserError as error:
                on_error(error)
                continue
            if reason:
                if not self._whole_trace:  # Many of these may wait here, and scores need no trace.
                    example = dataclasses.replace(example, trace=[])
                nothing = example, self._mode, "out_of_range", list[str](), 0
                refused += (judge(*nothing, index=index, sample=k, beyond=reason) for k in samples)
                continue
            expected = len(self._mode.written(example.trace))
            if example.answer is None:  # There is no reference to go by.
                expected = max(expected, 2 * config.model.context)
            most = example.task.most_tokens(example.problem) or 0
            budget = config.eval.budget or min(max(2 * expected, most) + 256, _MOST_TOKENS)
            prompt = self._vocabulary.encode_prompt(example.prompt)
            yield from (_Job(example, (index, k), prompt, budget) for k in samples)

    def _with_known_starts(self, jobs: Iterator[_Job]) -> Iterator[_Job]:
        """Greedy decoding follows the teacher while each of its tokens is the likeliest."""
        erase, vocabulary = self._mode.erases, self._vocabulary
        while group := _group(jobs):
            traces = [self._reachable(job) for job in group]
            trees = [
                build_tree(job.prompt, vocabulary.encode(trace), erase, vocabulary.markers)
                for job, trace in zip(group, traces, strict=True)
            ]
            forced = force(self._predictor, trees, self._devices)
            for job, trace, (log_probs, likeliest) in zip(group, traces, forced, strict=True):
                count = int(np.append(likeliest[: len(trace)], False).argmin())
                yield job._replace(known=tuple(trace[:count]), log_probs=log_probs[:count])

    def _reachable(self, job: _Job) -> list[str]:
        """A start of the reference trace that is within both the budget and the context."""
        if job.example.answer is None:  # A file's trace that shows no answer may be malformed.
            return []
        trace = self._mode.written(job.example.trace)[: job.budget]
        capacity = self._decoder.capacity
        fits = longest_context(job.example.prompt, trace, self._mode.erases) <= capacity
        return trace if fits else trace[: capacity - len(job.prompt)]


def _group(jobs: Iterator[_Job]) -> list[_Job]:
    group, tokens = [], 0
    for job in itertools.islice(jobs, _VERIFIED_TOGETHER):
        group.append(job)
        if (tokens := tokens + len(job.example.trace)) > _VERIFIED_TOKENS:
            break
    return group


def _stream(index: int, sample: int) -> int:
    """What seeds an attempt. The sample's bits count down from the top, so that an attempt does
    not depend on how many there are."""
    return index ^ int(f"{sample:031b}"[::-1], 2)
