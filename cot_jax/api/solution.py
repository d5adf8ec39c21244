"""One problem with a trace for it: a model's, or the teacher's."""

import dataclasses
from typing import Any

from cot_jax.config.schema import Config
from cot_jax.errors import UserError, require_type
from cot_jax.evaluation.attempt import Attempt, judge
from cot_jax.pencil.mode import Mode
from cot_jax.pencil.rule import longest_context
from cot_jax.reports.story import view_of
from cot_jax.reports.viewer import TraceView
from cot_jax.tasks.example import Example
from cot_jax.tasks.files import Source
from cot_jax.tasks.problems import read_problem
from cot_jax.tasks.registry import make_task
from cot_jax.tasks.task import Task
from cot_jax.training.parts import Parts


class Solution(Attempt):
    """An attempt that a notebook shows as the trace viewer."""

    @staticmethod
    def of(attempt: Attempt) -> "Solution":
        return Solution(**vars(attempt))

    @property
    def view(self) -> TraceView:
        """The trace viewer; `solution.view.save("trace.html")` writes it to a file."""
        return view_of(self)

    def _repr_html_(self) -> str:
        return self.view._repr_html_()


def of_teacher(example: Example, mode: Mode) -> Solution:
    """The teacher's solution."""
    example = example.solved()
    if example.answer is None and not example.trace:
        place = f"{example.origin.name}: " if example.origin else ""
        raise UserError(
            f"{place}{example.task.config.name} has no reference trace for this problem"
        )
    written = mode.written(example.trace)
    made = judge(
        example, mode, "done", written, longest_context(example.prompt, written, mode.erases)
    )
    own: dict[str, Any] = {"answer": example.answer, "reference": written}
    if example.task.is_teacher_exact:
        own |= {"correct": True, "reason": ""}
    return Solution.of(dataclasses.replace(made, **own))


def trace(task: str | type[Task], text: str) -> Solution:
    """The reference trace of the problem in `text`, for a built-in task's name or a Task class."""
    require_type("task", task, str | type, "a task's name, or a subclass of cot_jax.Task")
    own = None if isinstance(task, str) else Parts(task=task).task
    config = Config().replace({"task.name": own.__name__ if own else task})
    return of_teacher(read_problem(make_task(config, own), text_source(text), False), Mode.PENCIL)


def text_source(text: str, name: str = "the text") -> Source:
    """A problem that is given in Python."""
    require_type("text", text, str, "the problem as a text")
    return Source(name, text)
