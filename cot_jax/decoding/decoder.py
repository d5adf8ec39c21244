"""Feeds a queue of problems through the compiled loop, refilling slots as they finish."""

import dataclasses
import functools
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from cot_jax.decoding.choice import Choice, Sampling
from cot_jax.decoding.protocol import Decodable
from cot_jax.decoding.slots import NOTHING, Slots, Status, empty_state
from cot_jax.decoding.step import Rules, advance
from cot_jax.pencil.vocabulary import MARKERS, Markers

HISTORY = 2048
"""Tokens that a slot remembers, to draft from and to hand back between loops."""

_BY_SLOT, _WHOLE = PartitionSpec("slots"), PartitionSpec()


class Request(NamedTuple):
    """A context to carry on from, which must fit the decoder."""

    problem: int  # Names what is decoded, and seeds its sampling.
    context: Sequence[int] | np.ndarray
    budget: int  # The most tokens to write, not counting the end token.
    keep: int = sys.maxsize  # The most tokens to hand back. A watcher is told them all.
    hint: Sequence[int] | np.ndarray = ()  # Tokens to draft from, as if they had come before.


class Dropped(NamedTuple):
    """The end of a trace that was not kept."""

    tokens: int = 0
    log_prob: float = 0.0


class Decoded(NamedTuple):
    """What a model made of a request."""

    problem: int
    status: str  # done, context_overflow, budget or malformed.
    trace: np.ndarray  # Every token written, erased or not, without the end token.
    log_probs: np.ndarray  # The model's own, of those tokens and of the end token if it came.
    max_context: int
    seconds: float  # Its share of the time in the loop, among the problems in flight.
    dropped: Dropped


@dataclasses.dataclass
class _Flight:
    """What has come back of a request so far."""

    request: Request
    tokens: list[np.ndarray] = dataclasses.field(default_factory=list)
    log_probs: list[np.ndarray] = dataclasses.field(default_factory=list)
    written: int = 0
    lost_log_prob: float = 0.0
    seconds: float = 0.0

    def add(self, tokens: np.ndarray, log_probs: np.ndarray) -> None:
        room = max(self.request.keep - self.written, 0)
        if room or not self.tokens:
            self.tokens.append(tokens[:room])
            self.log_probs.append(log_probs[:room])
        self.written += len(tokens)
        self.lost_log_prob += float(log_probs[room:].sum(dtype=float))

    def landed(self, status: Status, longest: int) -> Decoded:
        trace, log_probs = np.concatenate(self.tokens), np.concatenate(self.log_probs)
        dropped = Dropped(self.written - len(trace), self.lost_log_prob)
        name, problem = status.name.lower(), self.request.problem
        return Decoded(problem, name, trace, log_probs, longest, self.seconds, dropped)


Watcher = Callable[[int, np.ndarray], None]
"""Is told a problem's number and its newly written tokens."""


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Decodes any `Decodable` model. Equal decoders share their compiled loops."""

    capacity: int
    devices: tuple[Any, ...]
    slots: int = 1  # On each device.
    chunk: int = 1
    erase: bool = True
    markers: Markers = MARKERS

    def decode(
        self,
        model: Decodable,
        requests: Iterable[Request],
        choice: Choice | None = None,
        watch: Watcher | None = None,
        most_steps: int = 32,
    ) -> Iterator[Decoded]:
        """Yields traces as they finish. `watch` hears of new tokens every `most_steps` steps."""
        if (first := next(queue := iter(requests), None)) is None:
            return
        start, loop = _compiled(self)
        steps = np.int32(min(most_steps, HISTORY // self.chunk))
        fixed = jax.device_put((model, choice or Sampling.of(), steps), self._sharding(_WHOLE))
        state, queue = start(fixed[0]), itertools.chain([first], queue)
        flights: dict[int, _Flight] = {}
        nobody = jax.device_put(_no_arrivals(state[0]), self._sharding(_BY_SLOT))
        state = jax.block_until_ready(loop(*fixed, state, nobody))  # Compiles, off the clock.
        while True:
            arrivals = _no_arrivals(state[0])
            idle = [slot for slot in range(len(arrivals.status)) if slot not in flights]
            while idle and (request := next(queue, None)) is not None:
                slot = self._least_busy(idle, flights)
                idle.remove(slot)
                _admit(arrivals, slot, request)
                flights[slot] = _Flight(request)
            if not flights:
                return
            began = time.perf_counter()
            sent = arrivals if arrivals.status.any() else nobody
            state = loop(*fixed, state, jax.device_put(sent, self._sharding(_BY_SLOT)))
            now = jax.device_get(state[0]._replace(tokens=None))
            share = (time.perf_counter() - began) / len(flights)
            for slot, flight in list(flights.items()):
                status, written = Status(now.status[slot]), int(now.written[slot])
                tokens = now.history[slot, HISTORY - (written - flight.written) :].copy()
                places = np.arange(flight.written, written + (status == Status.DONE)) % HISTORY
                flight.add(tokens, now.log_probs[slot][places])
                flight.seconds += share
                if watch:
                    watch(flight.request.problem, tokens)
                if status != Status.RUNNING:
                    yield flights.pop(slot).landed(status, int(now.longest[slot]))

    def trace(self, model: Decodable) -> jax.stages.Traced:
        """The greedy loop, ready to lower. The model may be abstract, and the devices absent."""

        def placed(tree: Any, spec: PartitionSpec) -> Any:
            sharding = self._sharding(spec)
            return jax.tree.map(
                lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree
            )

        start, loop = _compiled(self)
        fixed = placed((model, Sampling.of(), np.int32(0)), _WHOLE)
        state = placed(jax.eval_shape(start, fixed[0]), _BY_SLOT)
        return loop.trace(*fixed, state, state[0])

    def _least_busy(self, idle: list[int], busy: Iterable[int]) -> int:
        load = np.bincount([slot // self.slots for slot in busy], minlength=len(self.devices))
        return min(idle, key=lambda slot: load[slot // self.slots])

    def _sharding(self, spec: PartitionSpec) -> NamedSharding:
        return NamedSharding(Mesh(self.devices, ("slots",), axis_types=(AxisType.Auto,)), spec)


def _no_arrivals(like: Slots) -> Slots:
    return Slots(*(np.zeros(field.shape, field.dtype) for field in like))


def _admit(arrivals: Slots, slot: int, request: Request) -> None:
    context = np.asarray(request.context)
    arrivals.tokens[slot, : len(context)] = context
    arrivals.history[slot] = NOTHING
    past = np.concatenate([request.hint[-HISTORY:], context])[-HISTORY:]
    arrivals.history[slot, -len(past) :] = past
    arrivals.length[slot] = arrivals.longest[slot] = len(context)
    arrivals.budget[slot] = request.budget
    arrivals.problem[slot] = request.problem
    arrivals.status[slot] = Status.RUNNING


@functools.cache
def _compiled(decoder: Decoder) -> tuple[Any, Any]:
    """The functions that make a state and advance it. Each device loops over its own slots."""
    by_slot, count = decoder._sharding(_BY_SLOT), decoder.slots * len(decoder.devices)
    rules = Rules(decoder.markers, decoder.erase, decoder.chunk)

    def start_decoding(model: Decodable) -> tuple[Slots, Any]:
        return empty_state(model, count, decoder.capacity, HISTORY)

    def decode_loop(*arguments: Any) -> tuple[Slots, Any]:
        return jax.shard_map(
            functools.partial(advance, rules),
            mesh=by_slot.mesh,
            in_specs=(_WHOLE, _WHOLE, _WHOLE, _BY_SLOT, _BY_SLOT),
            out_specs=_BY_SLOT,
            check_vma=False,
        )(*arguments)

    return (
        jax.jit(start_decoding, out_shardings=by_slot),
        jax.jit(decode_loop, out_shardings=by_slot, donate_argnums=3),
    )
