"""The built-in tasks, by name."""

from cot_jax.config.schema import Config
from cot_jax.errors import UserError, unknown
from cot_jax.tasks.arithmetic.task import Arithmetic
from cot_jax.tasks.einstein.task import Einstein
from cot_jax.tasks.knapsack.task import Knapsack
from cot_jax.tasks.logic.qbf import Qbf
from cot_jax.tasks.logic.sat import Sat
from cot_jax.tasks.task import Task
from cot_jax.tasks.trace_file import TextFile, TraceFile

TASKS: dict[str, type[Task]] = {
    "qbf": Qbf,
    "sat": Sat,
    "arithmetic": Arithmetic,
    "einstein": Einstein,
    "knapsack": Knapsack,
}


def make_task(whole: Config, own: type[Task] | None = None) -> Task:
    """A file of traces, a user's own task, or else the built-in one that the config names."""
    config = whole.task
    if config.traces:
        return TextFile(config) if whole.model.pretrained else TraceFile(config)
    if own is not None:
        if missing := sorted(own.__abstractmethods__):
            raise UserError(f"the task {own.__name__} must define {' and '.join(missing)}")
        return own(config)
    if config.name not in TASKS:
        raise unknown("task", config.name, TASKS)
    return TASKS[config.name](config)
