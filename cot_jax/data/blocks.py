"""Training rows, made a block at a time. A block depends on (config, seed, lane, index) alone."""

import dataclasses
import functools
import logging
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from cot_jax.config.schema import SPECS, Config
from cot_jax.data.source import Source, WeightedTrace, traces
from cot_jax.errors import UserError, printable
from cot_jax.pencil.cost import cost
from cot_jax.pencil.frames import thin
from cot_jax.pencil.lazy import Sketch
from cot_jax.pencil.mode import Mode
from cot_jax.pencil.rows import Packer, Rows
from cot_jax.pencil.text import blame
from cot_jax.pencil.trace import LongTraceError
from cot_jax.pencil.tree import NO_TARGET, Nodes, build_tree, cut, peak_context
from cot_jax.pencil.vocabulary import Markers, UnknownTokenError, Vocabulary
from cot_jax.tasks.example import Example
from cot_jax.tasks.problems import OnError, stop
from cot_jax.tasks.splits import SPLITS, Curriculum, problems, seeded
from cot_jax.tasks.task import Task

_logger = logging.getLogger(__name__)
_MOST_SKIPS = 200  # In a row. Then it is no freak, and a block would never fill.
_MISFITS = 4  # Traces that may fail to fit at the end of a block before the rest is padded.
_FRAMES = len(SPLITS) + 1  # The random stream after those of the splits and of a source.


class Batch(NamedTuple):
    """The rows of one step, or of one lane for a block of steps."""

    rows: Rows
    lost: float  # The share of targets past cot's context, or in a trace that does not fit.
    figures: Mapping[str, float] = {}  # On how it was made, for metrics.jsonl.


def tree_of(taught: WeightedTrace, vocabulary: Vocabulary, mode: Mode) -> Nodes:
    """A trace as a model of this mode learns it."""
    try:
        prompt = vocabulary.encode_prompt(taught.prompt)
        trace = vocabulary.encode(mode.written(taught.trace))
        return build_tree(prompt, trace, mode.erases, vocabulary.markers, taught.finished)
    except UnknownTokenError as error:
        cause = blame(error, taught.prompt)
        raise UnknownTokenError(f"{cause}; list it in `vocabulary` for a new run") from None
    except UserError as error:
        raise UserError(blame(error, taught.prompt)) from None


def needed_context(tree: Nodes, markers: Markers, mode: Mode) -> int:
    """The context without which a trace cannot be learnt. A cot trace may lose its end."""
    prompt = int((tree.target != NO_TARGET).argmax()) + 1
    return prompt + 1 if mode.keeps_thoughts else peak_context(tree, markers)


def overflow(prompt: list[str], needed: int, config: Config) -> str:
    """The complaint about a context that outgrows the model or a row, if it does."""
    limits = ("model.context", config.model.context, 5 / 4), ("data.row", config.data.row, 2)
    passed, advice = [], []
    for flag, limit, slack in limits:
        if 0 < limit < needed:
            passed.append(f"--{flag}={limit}")
            advice.append(
                f"--{flag}={min(128 * math.ceil(needed * slack / 128), SPECS[flag].most)}"
            )
    if not passed:
        return ""
    cause = blame(f"a context of {needed} tokens outgrows {' and '.join(passed)}", prompt)
    if needed > (most := SPECS["model.context"].most):
        return f"{cause}; no model holds more than {most:,}"
    return f"{cause}; try {' '.join(advice)}"


@dataclasses.dataclass(frozen=True)
class Blocks:
    """Makes any block of a config whose `data` sizes are resolved."""

    config: Config
    task: Task
    vocabulary: Vocabulary
    source: Source | None = None
    _warned: list[UserError] = dataclasses.field(default_factory=list, init=False, compare=False)

    @property
    def budget(self) -> int:
        """The nodes to keep of a trace, or 0 for all. Only erasing makes frames to sample."""
        return self.config.data.nodes_per_trace if Mode(self.config.mode).erases else 0

    @property
    def is_lazy(self) -> bool:
        """Whether a teacher may leave calls unwritten. A user's source must see whole traces."""
        return (bool(self.budget) or self.config.mode == Mode.DIRECT) and self.source is None

    def traces(
        self,
        seed: int,
        *stream: int,
        curriculum: Curriculum = int,
        skip: OnError = stop,
        rng: random.Random | None = None,
    ) -> Iterator[WeightedTrace]:
        """Training traces without end. `skip` is told of one that is past the limits."""
        rng = rng or seeded(seed, _FRAMES, *stream)
        sketched = functools.partial(Example.sketched, budget=self.budget, rng=rng)
        variants = self.config.data.variants
        own = problems(self.task, "train", seed, *stream, curriculum=curriculum, variants=variants)
        solved = _solved(own, sketched if self.is_lazy else Example.solved, skip)
        return traces(solved, self.source, seed, *stream)

    def trees(
        self, seed: int, *stream: int, curriculum: Curriculum = int, skip: OnError = stop
    ) -> Iterator[tuple[WeightedTrace, Nodes]]:
        """Each of those with the tree that is learnt of it, unless it has an unknown token."""
        mode, budget, rng = Mode(self.config.mode), self.budget, seeded(seed, _FRAMES, *stream)
        for taught in self.traces(seed, *stream, curriculum=curriculum, skip=skip, rng=rng):
            try:
                tree = tree_of(taught, self.vocabulary, mode)
            except UnknownTokenError as error:
                skip(error)
                continue
            skipped = taught.trace.skipped if isinstance(taught.trace, Sketch) else ()
            yield taught, thin(tree, budget, rng, skipped) if budget else tree

    def __call__(self, lane: int, index: int) -> Batch:
        config, data, mode = self.config, self.config.data, Mode(self.config.mode)
        count = data.block * data.batch // data.lanes
        packer, limit = Packer(data.row, count), min(config.model.context, data.row)
        markers, wanted, lost, misfits = self.vocabulary.markers, 0, 0, 0
        ramp = max(config.train.curriculum * config.train.steps, 1)

        def joined(sizes: int) -> int:
            return math.ceil(sizes * (index + 1) * data.block / ramp)

        # One freak trace must not end a run, which could never get past this block.
        skips = _Skips(self._warn)
        for taught, whole in self.trees(config.seed, lane, index, curriculum=joined, skip=skips):
            tree, targets = whole, int(cost(whole).targets)
            if complaint := overflow(taught.prompt, needed_context(tree, markers, mode), config):
                skips(UserError(complaint))
                wanted, lost = wanted + targets, lost + targets
                continue
            skips.in_a_row = 0
            if mode.keeps_thoughts and len(tree.token) > limit:
                tree = cut(tree, 0, limit)
            if packer.add(tree, taught.weight):
                wanted, lost = wanted + targets, lost + len(whole.token) - len(tree.token)
                continue
            if not Packer(data.row, count).fits(tree):
                wanted, lost = wanted + targets, lost + targets
            if (misfits := misfits + 1) == _MISFITS:
                break
        order = np.random.default_rng([config.seed, lane, index]).permutation(count)
        rows = self._stressed(packer.rows())
        return Batch(Rows(*(field[order] for field in rows)), lost / max(wanted, 1))

    def _warn(self, error: UserError) -> None:
        if not self._warned:
            self._warned.append(error)
            cause = printable(str(error))  # A worker's log does not pass through the trainer's.
            _logger.warning("warning: training leaves out traces such as this one: %s", cause)

    def _stressed(self, rows: Rows) -> Rows:
        train, vocabulary = self.config.train, self.vocabulary
        tokens = [token for token in train.stress.split() if token in vocabulary.tokens]
        rows.weight[np.isin(rows.target, vocabulary.encode(tokens))] *= train.stress_weight
        return rows


@dataclasses.dataclass
class _Skips:
    warn: OnError
    in_a_row: int = 0

    def __call__(self, error: UserError) -> None:
        self.in_a_row += 1
        if self.in_a_row == _MOST_SKIPS:
            raise error from None
        self.warn(error)


def _solved(
    examples: Iterable[Example], solve: Callable[[Example], Example], skip: OnError
) -> Iterator[Example]:
    for example in examples:
        try:
            yield solve(example)
        except LongTraceError as error:
            skip(error)
