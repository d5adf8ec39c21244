"""Tries a config on some of its task's problems: fills in the sizes left at 0, refuses the rest."""

import math
import statistics

from cot_jax.errors import UserError
from cot_jax.evaluation.attempt import judge
from cot_jax.pencil.cost import cost
from cot_jax.pencil.tree import peak_context
from cot_jax.tasks.splits import examples
from cot_jax.tasks.task import Example, Task
from cot_jax.training.blocks import Blocks, check_context, needed_context, tree_of
from cot_jax.training.experiment import Experiment

_PROBLEMS, _NODES = 256, 2_000_000  # The trial ends with whichever comes first.
_SHORTEST_ROW, _FEWEST_ROWS = 1024, 64


def fit_to_task(experiment: Experiment) -> Experiment:
    """The experiment with `data.row`, `data.lanes` and `data.block` resolved."""
    config, data, task = experiment.config, experiment.config.data, experiment.task
    markers = experiment.vocabulary.markers
    _check_reader(task, next(examples(task, "eval", 0)).as_seen(experiment.vocabulary))
    if "train.stress" in experiment.chosen:
        experiment.vocabulary.encode(config.train.stress.split(), "flag --train.stress")
    nodes, peaks, hardest = [], [], list[tuple[int, int, Example]]()
    # The seed is fixed, so that runs which differ only in theirs get the same sizes.
    for number, example in enumerate(examples(task, "train", 0)):
        tree = tree_of(example, experiment.vocabulary, config.mode)
        nodes.append(len(tree.token))
        peaks.append(min(peak_context(tree, markers), config.model.context))
        hardest = [max([*hardest, (needed_context(tree, markers, config.mode), number, example)])]
        if len(nodes) >= _PROBLEMS or (sum(nodes) > _NODES and len(nodes) >= 4 * len(task.sizes)):
            break
    needed, _, example = hardest[0]
    check_context(example, needed, config)

    # A row of about four contexts spends little on replaying them.
    roomy = max(4 * statistics.median(peaks), 1.5 * max(peaks), _SHORTEST_ROW)
    row = data.row or 1 << math.ceil(math.log2(roomy))
    longest = max(nodes)
    if config.mode == "cot":
        if row < max(peaks):
            raise UserError(
                f"a cot trace cannot be cut, and some outgrow --data.row={row}; "
                f"try --data.row={max(peaks) + -max(peaks) % 128} or --model.context={row}"
            )
        row = data.row or min(row, config.model.context + -config.model.context % 128)
        longest = row
    lanes = data.lanes or math.gcd(data.batch, 8)
    fresh = row if config.mode == "cot" else max(row - statistics.median(peaks), row / 8)
    rows = max(8 * longest / fresh, _FEWEST_ROWS)
    block = data.block or math.ceil(rows / (data.batch // lanes))
    if block * (data.batch // lanes) * fresh < longest:
        enough = math.ceil(rows / (data.batch // lanes))
        raise UserError(f"some traces outgrow --data.block={block}; try --data.block={enough}")
    return experiment.with_defaults({"data.row": row, "data.lanes": lanes, "data.block": block})


def fit_steps(experiment: Experiment) -> Experiment:
    """A fitted experiment with the steps that hold `train.tokens` targets, going by one block."""
    config = experiment.config
    if not config.train.tokens or "train.steps" in experiment.chosen:
        return experiment
    plain = config.replace({"seed": 0, "train.curriculum": 0.0})
    rows = Blocks(plain, experiment.task, experiment.vocabulary)(0, 0).rows
    each_step = cost(rows).targets / len(rows.token) * config.data.batch
    return experiment.with_defaults({"train.steps": math.ceil(config.train.tokens / each_step)})


def _check_reader(task: Task, example: Example) -> None:
    """A task that misreads its own trace would score a perfect model at 0."""
    attempt = judge(task, example, "pencil", "done", example.trace, 0)
    if not attempt.correct:
        cause = f"`read_answer` gives {attempt.answer!r} where `solve` gives {example.answer!r}"
        raise UserError(example.blame(UserError(cause)))
