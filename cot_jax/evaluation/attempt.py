"""What a model wrote for one problem, judged against the reference."""

import contextlib
import dataclasses
import operator
from typing import Any

from cot_jax.pencil.rule import conclusion
from cot_jax.pencil.text import joined
from cot_jax.pencil.trace import TraceError, check_markers
from cot_jax.pencil.vocabulary import RETURN
from cot_jax.tasks.task import Example, Task

STATUSES = ("done", "context_overflow", "budget", "malformed", "out_of_range")


@dataclasses.dataclass(frozen=True)
class Attempt:
    """A model's trace beside the one it should have written."""

    example: Example
    reference: list[str]
    status: str
    trace: list[str] = dataclasses.field(default_factory=list)
    max_context: int = 0
    answer: Any = None  # The model's own, and only if it finished.
    correct: bool = False
    reason: str = ""  # Why the problem is out of range.

    @property
    def exact(self) -> bool:
        return self.status == "done" and self.trace == self.reference

    @property
    def well_formed(self) -> bool:
        """Whether it finished with all its markers paired, and used them if the reference does."""
        try:
            check_markers((), self.trace)
        except TraceError:
            return False
        return self.status == "done" and (RETURN in self.trace or RETURN not in self.reference)

    @property
    def agreeing(self) -> int:
        """At how many places the two traces have the same token."""
        return sum(map(operator.eq, self.trace, self.reference))


def judge(
    task: Task, example: Example, mode: str, status: str, trace: list[str], max_context: int
) -> Attempt:
    """Reads a finished trace's answer, and checks it."""
    answer = None
    if status == "done":
        # A model may write anything, so a reader that cannot make sense of it has found no answer.
        with contextlib.suppress(ValueError, LookupError):
            answer = task.read_answer(example.problem, joined(conclusion(trace)).split())
    correct = answer is not None and bool(task.is_correct(example.problem, answer, example.answer))
    return Attempt(example, example.written(mode), status, trace, max_context, answer, correct)
