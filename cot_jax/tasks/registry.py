"""Makes the task that a config names."""

import dataclasses

from cot_jax.config.schema import Config, TaskConfig
from cot_jax.config.sizes import parse_sizes
from cot_jax.errors import UserError, unknown
from cot_jax.pencil.mode import Mode
from cot_jax.pencil.trace import words
from cot_jax.tasks.arithmetic.task import Arithmetic
from cot_jax.tasks.blocksworld.task import Blocksworld
from cot_jax.tasks.connect4.task import Connect4
from cot_jax.tasks.countdown.task import Countdown
from cot_jax.tasks.einstein.task import Einstein
from cot_jax.tasks.hanoi.task import Hanoi
from cot_jax.tasks.knapsack.task import Knapsack
from cot_jax.tasks.logic.qbf import Qbf
from cot_jax.tasks.logic.sat import Sat
from cot_jax.tasks.logic.sat20 import Sat20
from cot_jax.tasks.mixture import Mixture, member_configs, members_of
from cot_jax.tasks.options import check_options
from cot_jax.tasks.streaming import StreamingTask
from cot_jax.tasks.task import Task, defines
from cot_jax.tasks.trace_file import CheckedTraceFile, TraceFile

TASKS: dict[str, type[Task]] = {
    "qbf": Qbf,
    "sat": Sat,
    "sat20": Sat20,
    "arithmetic": Arithmetic,
    "einstein": Einstein,
    "knapsack": Knapsack,
    "hanoi": Hanoi,
    "blocksworld": Blocksworld,
    "countdown": Countdown,
    "connect4": Connect4,
}


def make_task(whole: Config, own: type[Task] | None = None) -> Task:
    """A file of traces, a user's own task, a built-in one, or a mixture."""
    config = whole.task
    if config.traces:
        return _trace_file(whole, own)
    configs = member_configs(config)
    if len(configs) == 1:
        tasks = [_one_task(config, own)]
    elif own and own.__name__ not in (member.name for member in configs):
        raise UserError(f"--task.name={config.name} leaves out your own task, {own.__name__}")
    else:
        tasks = [_one_task(x, own if own and x.name == own.__name__ else None) for x in configs]
    check_options(config, tasks)
    for task in tasks:
        if isinstance(task, StreamingTask):
            task._writes_output_alone = whole.mode == Mode.DIRECT
    return Mixture(config, tasks) if len(tasks) > 1 else tasks[0]


def _one_task(config: TaskConfig, own: type[Task] | None) -> Task:
    if own is None:
        if config.name not in TASKS:
            raise unknown("task", config.name, TASKS)
        return TASKS[config.name](config)
    if missing := sorted(own.__abstractmethods__):
        raise UserError(f"the task {own.__name__} must define {' and '.join(missing)}")
    task = own(config)
    if not (defines(task, "solve") or defines(task, "accepts_answer")):
        raise UserError(f"the task {own.__name__} must define solve or accepts_answer")
    return task


def _trace_file(whole: Config, own: type[Task] | None) -> Task:
    config = whole.task
    reading = config, Mode(whole.mode), bool(whole.model.pretrained)
    if own is not None and not own.__abstractmethods__:
        task = own(config)
        if defines(task, "accepts_answer") or (defines(task, "solve") and defines(task, "parse")):
            check_options(config, [task])
            return CheckedTraceFile(task, *reading)
    check_options(config, [])
    return TraceFile(*reading)


def is_own(task: Task) -> bool:
    """Whether a task needs a user's code."""
    stock = (*TASKS.values(), TraceFile)
    return any(type(member) not in stock for member in members_of(task))


def tokens_of(task: Task) -> list[str]:
    """A task's tokens, then those that only its --task.extra_sizes have."""
    tokens = words(task.vocabulary())
    for member in members_of(task):
        if sizes := member.config.extra_sizes.strip():
            parse_sizes(sizes, "task.extra_sizes")
            if isinstance(member, TraceFile):
                raise UserError("a file of traces has only its own tokens; drop --task.extra_sizes")
            try:
                larger = type(member)(dataclasses.replace(member.config, size=sizes))
            except UserError as error:
                raise UserError(str(error).replace("--task.size", "--task.extra_sizes")) from None
            tokens += words(larger.vocabulary())
    return tokens
