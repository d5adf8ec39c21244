"""One problem with a trace for it: a model's, or the reference algorithm's."""

import dataclasses
from typing import Any

from cot_jax.config.schema import Config
from cot_jax.evaluation.attempt import Attempt
from cot_jax.pencil.rule import longest_context
from cot_jax.reports.viewer import TraceView
from cot_jax.tasks.files import Source
from cot_jax.tasks.registry import make_task
from cot_jax.tasks.task import Example, Task, work


@dataclasses.dataclass(frozen=True)
class Solution:
    """What `solve` and `trace` return. In a notebook it shows as the trace viewer."""

    answer: Any  # The writer's own, or None if it gave none.
    correct: bool | None  # Against the exact solver; None if out of range, or if it has no answer.
    status: str
    max_context: int
    reason: str  # Why there is no correct answer; otherwise empty.
    mode: str
    prompt: list[str] = dataclasses.field(repr=False)
    trace: list[str] = dataclasses.field(repr=False)
    reference: list[str] = dataclasses.field(repr=False)

    @property
    def view(self) -> TraceView:
        """The trace viewer; `solution.view.save("trace.html")` writes it to a file."""
        own = self.reference is self.trace
        title = "A reference trace" if own else "A model's trace"
        other = None if own else self.reference or None
        return TraceView(self.prompt, self.trace, other, erase=self.mode == "pencil", title=title)

    def _repr_html_(self) -> str:
        return self.view._repr_html_()


def of_attempt(attempt: Attempt, mode: str) -> Solution:
    """A model's solution."""
    written = len(attempt.trace)
    reason = {
        "done": f"the model {'gave no answer' if attempt.answer is None else 'answered wrongly'}",
        "context_overflow": f"the model filled its context after {written:,} tokens",
        "budget": f"the model had not finished within its budget of {written:,} tokens",
        "malformed": f"the model's token {written:,} is a [RETURN] with nothing to erase",
        "out_of_range": f"the problem is out of range: {attempt.reason}",
    }[attempt.status]
    unchecked = attempt.example.answer is None
    if unchecked and attempt.status == "done":
        reason = "the file of traces has no answer to check this one against"
    return Solution(
        answer=attempt.answer,
        correct=None if unchecked or attempt.status == "out_of_range" else attempt.correct,
        status=attempt.status,
        max_context=attempt.max_context,
        reason="" if attempt.correct else reason,
        mode=mode,
        prompt=attempt.example.prompt,
        trace=attempt.trace,
        reference=attempt.reference,
    )


def of_reference(example: Example, mode: str) -> Solution:
    """The reference algorithm's solution."""
    trace = example.written(mode)
    longest = longest_context(example.prompt, trace, mode == "pencil")
    return Solution(example.answer, True, "done", longest, "", mode, example.prompt, trace, trace)


def worked(task: Task, source: Source) -> Example:
    """A user's problem, exactly as written, with its reference trace."""
    with source.blamed():
        return work(task, task.parse(source.text))


def trace(task: str | type[Task], text: str) -> Solution:
    """The reference trace of the problem in `text`, for a built-in task's name or a Task class."""
    own = task if isinstance(task, type) else None
    config = Config().replace({"task.name": own.__name__ if own else task})
    return of_reference(worked(make_task(config, own), Source("the text", text)), "pencil")
