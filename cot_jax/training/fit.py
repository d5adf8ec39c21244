"""Tries a config on some of its traces: fills in the sizes left at 0, and refuses the rest."""

import dataclasses
import math
import random
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cot_jax.config.recipes import TEACHER_ONLY
from cot_jax.config.schema import SPECS
from cot_jax.data.blocks import Blocks, needed_context, overflow, tree_of
from cot_jax.data.source import WeightedTrace, checked, weighted
from cot_jax.errors import UserError
from cot_jax.pencil.cost import cost
from cot_jax.pencil.mode import Mode
from cot_jax.pencil.text import blame
from cot_jax.pencil.trace import MAX_TOKENS
from cot_jax.pencil.tree import peak_context
from cot_jax.tasks.example import Example
from cot_jax.tasks.mixture import members_of
from cot_jax.tasks.splits import problems
from cot_jax.tasks.streaming import StreamingTask, is_long
from cot_jax.tasks.task import Task, defines
from cot_jax.tasks.trace_file import TraceFile
from cot_jax.training.experiment import Experiment

_PROBLEMS, _NODES = 256, 2_000_000  # A trial ends with whichever comes first.
_SHORTEST_ROW, _FEWEST_ROWS = 1024, 64


class _Need(NamedTuple):
    """The context that one trace needs."""

    context: int
    place: str  # What a complaint about it starts with.
    prompt: list[str]


def fit_to_task(experiment: Experiment) -> Experiment:
    """The experiment with its start, `data.row`, `data.lanes` and `data.block` resolved."""
    experiment = experiment.warmed()
    if experiment.config.rl.group:
        return _fit_to_samples(experiment)
    config, data, task = experiment.config, experiment.config.data, experiment.task
    markers, mode, blocks = experiment.vocabulary.markers, Mode(config.mode), experiment.blocks()
    if "train.stress" in experiment.chosen:
        experiment.vocabulary.encode(config.train.stress.split(), "flag --train.stress")
    for member in members_of(task):
        if not (defines(member, "_reference") or defines(member, "solve") or blocks.source):
            raise UserError(
                f"the task {member.config.name} has no `solve` to learn from; "
                "define it, or give --task.traces or a source"
            )
        if member._needs_frames and not blocks.is_lazy:
            raise UserError(
                f"at --task.size={member.config.size}, some traces of {member.config.name} pass "
                f"the limit of {MAX_TOKENS:,} tokens; they can be learnt with --mode=pencil "
                "--data.nodes_per_trace=2000 and no source of your own"
            )
        if data.variants > 1 and not defines(member, "variant"):
            raise UserError(f"the task {member.config.name} has no `variant`; drop --data.variants")
    nodes, peaks, (hardest, widest) = [], [], _listed_needs(blocks)
    sizes = sum(len(member.sizes) for member in members_of(task))
    # The seed is fixed, so that runs which differ only in theirs get the same sizes.
    for taught, tree in blocks.trees(0):
        nodes.append(len(tree.token))
        peaks.append(min(peak_context(tree, markers), config.model.context))
        hardest = max(hardest, _Need(needed_context(tree, markers, mode), "", taught.prompt))
        if _enough(len(nodes), sum(nodes), sizes):
            break
    peak = max(*peaks, hardest.context)
    if mode.keeps_thoughts and hardest.context <= config.model.context and 0 < data.row < peak:
        fits = hardest.context <= data.row
        raise UserError(
            f"{'' if fits else hardest.place}"
            f"a cot trace cannot be cut, and some outgrow --data.row={data.row}; "
            f"try --data.row={peak + -peak % 128}"
            + (f", or a new run with --model.context={data.row}" if fits else "")
        )
    if complaint := overflow(hardest.prompt, hardest.context, config):
        raise UserError(hardest.place + complaint)

    # A row of about four contexts spends little on replaying them.
    peak = max(peak, min(widest, config.model.context))
    roomy = max(4 * statistics.median(peaks), 1.5 * peak, _SHORTEST_ROW)
    row = data.row or 1 << math.ceil(math.log2(roomy))
    longest = max(nodes)
    if mode.keeps_thoughts:
        row = data.row or min(row, config.model.context + -config.model.context % 128)
        longest = row
    lanes = data.lanes or math.gcd(data.batch, 8)
    fresh = row if mode.keeps_thoughts else max(row - statistics.median(peaks), row / 8)
    rows = max(8 * longest / fresh, _FEWEST_ROWS)
    block = data.block or math.ceil(rows / (data.batch // lanes))
    if block * (data.batch // lanes) * fresh < longest:
        enough = math.ceil(rows / (data.batch // lanes))
        raise UserError(f"some traces outgrow --data.block={block}; try --data.block={enough}")
    return experiment.with_defaults({"data.row": row, "data.lanes": lanes, "data.block": block})


def _fit_to_samples(experiment: Experiment) -> Experiment:
    """A model may write anything, so the sizes follow from its limits and not from a teacher."""
    config, context = experiment.config, experiment.config.model.context
    if not (config.train.init_from or config.model.pretrained):
        raise UserError("--rl.group needs a trained model to start from; give --train.init_from")
    if experiment.parts.source:
        raise UserError("with --rl.group the model's own samples are the source; leave out yours")
    for name, off in TEACHER_ONLY.items():
        if config.settings()[name] != off:
            raise UserError(f"--{name} does not apply with --rl.group; drop it")
    least = 2 * (context + -context % 128)
    if 0 < config.data.row < least:
        raise UserError(f"with --rl.group a row must hold two contexts; try --data.row={least}")
    budget = config.rl.budget or min(config.eval.budget or 4 * context, SPECS["rl.budget"].most)
    row = config.data.row or max(least, _SHORTEST_ROW)
    unused = {"data.lanes": config.data.lanes or 1, "data.block": config.data.block or 1}
    return experiment.with_defaults({"data.row": row, "rl.budget": budget} | unused)


def _listed_needs(blocks: Blocks) -> tuple[_Need, int]:
    """The most that a list or a file needs, and its longest context, whose end cot could cut.

    A sample may miss the one long trace, so all that may be long are tried.
    """
    config, task, vocabulary = blocks.config, blocks.task, blocks.vocabulary
    listed: Iterator[tuple[str, WeightedTrace]] = iter(())
    if isinstance(blocks.source, Sequence):
        listed = ((f"trace {k} of the source", checked(x)) for k, x in enumerate(blocks.source))
    elif isinstance(task, TraceFile) and not blocks.source:
        # A line has more bytes than tokens.
        lines = task.lines_over(min(config.model.context, config.data.row or _SHORTEST_ROW))
        listed = ((place, weighted(Example.of(task, line).solved())) for place, line in lines)
    mode, markers = Mode(config.mode), vocabulary.markers
    hardest, widest = _Need(0, "", []), 0
    for place, taught in listed:
        tree = tree_of(taught, vocabulary, mode)
        need = _Need(needed_context(tree, markers, mode), f"{place}: ", taught.prompt)
        hardest, widest = max(hardest, need), max(widest, peak_context(tree, markers))
    return hardest, widest


def fit_steps(experiment: Experiment) -> Experiment:
    """A fitted experiment with the steps that hold `train.tokens` targets, going by one block."""
    config = experiment.config
    if not config.train.tokens or "train.steps" in experiment.chosen:
        return experiment
    plain = config.replace({"seed": 0, "train.curriculum": 0.0})
    rows = dataclasses.replace(experiment.blocks(), config=plain)(0, 0).rows
    each_step = cost(rows).targets / len(rows.token) * config.data.batch
    if (steps := math.ceil(config.train.tokens / each_step)) > (most := SPECS["train.steps"].most):
        raise UserError(f"--train.tokens would take {steps:,} steps, and the limit is {most:,}")
    return experiment.with_defaults({"train.steps": steps})


def check_reading(experiment: Experiment) -> None:
    """Refuses a task whose own traces do not read back as right: it would fail a perfect model."""
    for task in members_of(experiment.task):
        examples = _taught(task, experiment.blocks().is_lazy)
        tried = [_misreading(example.as_seen(experiment.vocabulary)) for example in examples]
        # A file may hold wrong traces on purpose, and its checker is there to tell.
        if any(tried) and (all(tried) or not isinstance(task, TraceFile)):
            raise UserError(next(filter(None, tried)))


def _taught(task: Task, is_lazy: bool) -> Iterator[Example]:
    tokens, rng = 0, random.Random(0)
    is_whole = not is_lazy or isinstance(task, StreamingTask)  # A referee needs every call.
    for count, unsolved in enumerate(problems(task, "eval", 0), 1):
        if is_long(task, unsolved.problem):
            return
        example = unsolved.solved() if is_whole else unsolved.sketched(0, rng)
        if example.problem.is_reference if isinstance(task, TraceFile) else defines(task, "solve"):
            yield example
        tokens += len(example.trace)
        if _enough(count, 4 * tokens, len(task.sizes)):
            return


def _enough(problems: int, nodes: int, sizes: int) -> bool:
    return problems >= _PROBLEMS or (nodes > _NODES and problems >= 4 * sizes)


def _misreading(example: Example) -> str:
    read, is_exact = example.answer_in(example.trace), example.task.is_teacher_exact
    if example.answer is None and isinstance(example.task, TraceFile):
        cause = "`read_answer` finds no answer in the trace to learn"
    elif example.answer is None:
        cause = (
            "`solve` gives None, which means that there is no answer; "
            "have it and `read_answer` give another value, such as 'none'"
        )
    elif example.verdict(read) if is_exact else read == example.answer:
        return ""
    elif read is None or not (defines(example.task, "accepts_answer") and is_exact):
        cause = f"`read_answer` gives {read!r} where `solve` gives {example.answer!r}"
    else:
        cause = f"the checker refuses {read!r}, which `read_answer` finds in the trace to learn"
    return blame(cause, example.prompt)
