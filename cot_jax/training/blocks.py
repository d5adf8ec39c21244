"""Training rows, made a block at a time. A block depends on (config, seed, lane, index) alone."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from cot_jax.config.schema import Config
from cot_jax.errors import UserError
from cot_jax.pencil.cost import cost
from cot_jax.pencil.rows import Packer
from cot_jax.pencil.tree import NO_TARGET, Nodes, build_tree, cut, peak_context
from cot_jax.pencil.vocabulary import Markers, UnknownTokenError, Vocabulary
from cot_jax.tasks.splits import examples
from cot_jax.tasks.task import Example, Task

_MISFITS = 4  # Traces that may fail to fit at the end of a block before the rest is padded.


class Block(NamedTuple):
    """One lane's rows for `data.block` steps."""

    rows: Nodes
    lost: float  # The share of targets past cot's context, or in a trace past its size.


def tree_of(example: Example, vocabulary: Vocabulary, mode: str) -> Nodes:
    """An example as a model of this mode learns it."""
    try:
        prompt = vocabulary.encode_prompt(example.prompt)
        trace = vocabulary.encode(example.written(mode))
    except UnknownTokenError as error:
        raise UserError(f"{example.blame(error)}; list it in `vocabulary` for a new run") from None
    except UserError as error:
        raise UserError(example.blame(error)) from None
    return build_tree(prompt, trace, mode == "pencil", vocabulary.markers)


def needed_context(tree: Nodes, markers: Markers, mode: str) -> int:
    """The context without which an example cannot be learnt. A cot trace may lose its end."""
    prompt = int((tree.target != NO_TARGET).argmax()) + 1
    return prompt + 1 if mode == "cot" else peak_context(tree, markers)


def check_context(example: Example, needed: int, config: Config) -> None:
    """Refuses a context that outgrows the model or a row."""
    for flag, limit in (("model.context", config.model.context), ("data.row", config.data.row)):
        if 0 < limit < needed:
            advice = needed * (2 if flag == "data.row" else 5 / 4)
            cause = UserError(f"a context of {needed} tokens outgrows --{flag}={limit}")
            raise UserError(f"{example.blame(cause)}; try --{flag}={128 * -int(-advice // 128)}")


@dataclasses.dataclass(frozen=True)
class Blocks:
    """Makes any block of a config whose `data` sizes are resolved."""

    config: Config
    task: Task
    vocabulary: Vocabulary

    def __call__(self, lane: int, index: int) -> Block:
        config, data = self.config, self.config.data
        count = data.block * data.batch // data.lanes
        packer, limit = Packer(data.row, count), min(config.model.context, data.row)
        markers, wanted, lost, misfits = self.vocabulary.markers, 0, 0, 0
        ramp = max(config.train.curriculum * config.train.steps, 1)
        joined = math.ceil(len(self.task.sizes) * (index + 1) * data.block / ramp)
        for example in examples(self.task, "train", config.seed, lane, index, first_sizes=joined):
            whole = tree = tree_of(example, self.vocabulary, config.mode)
            check_context(example, needed_context(tree, markers, config.mode), config)
            if config.mode == "cot" and len(tree.token) > limit:
                tree = cut(tree, 0, limit)
            targets = int(cost(whole).targets)
            if packer.add(tree):
                wanted, lost = wanted + targets, lost + len(whole.token) - len(tree.token)
                continue
            # One freak trace must not end a run, which could never get past this block.
            if not Packer(data.row, count).fits(tree):
                wanted, lost = wanted + targets, lost + targets
            if (misfits := misfits + 1) == _MISFITS:
                break
        order = np.random.default_rng([config.seed, lane, index]).permutation(count)
        return Block(Nodes(*(field[order] for field in packer.rows())), lost / wanted)
