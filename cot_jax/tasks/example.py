"""One problem on its way to a model, with the teacher's solution once that is needed."""

import contextlib
import dataclasses
import random
from typing import Any

from cot_jax.config.sizes import Size
from cot_jax.pencil.lazy import LazyTrace
from cot_jax.pencil.rule import conclusion
from cot_jax.pencil.text import joined
from cot_jax.pencil.vocabulary import Vocabulary
from cot_jax.tasks.files import Source
from cot_jax.tasks.streaming import StreamingTask
from cot_jax.tasks.task import Task, defines, prompt_of, taught


@dataclasses.dataclass(frozen=True)
class Example:
    """`Example.of` makes one."""

    task: Task = dataclasses.field(compare=False, repr=False)  # Of a mixture, the problem's own.
    problem: Any
    size: Size | None
    prompt: list[str]
    trace: list[str] = dataclasses.field(default_factory=list)
    answer: Any = None
    is_solved: bool = False
    origin: Source | None = dataclasses.field(default=None, compare=False)  # If a user wrote it.
    id: Any = None  # What the user calls it.
    unadapted: Any = dataclasses.field(default=None, compare=False, repr=False)

    @property
    def given(self) -> Any:
        """The problem as the user wrote it, before it was put as a model knows it."""
        return self.problem if self.unadapted is None else self.unadapted

    @staticmethod
    def of(task: Task, problem: Any, size: Size | None = None, **known: Any) -> "Example":
        """A problem that is not solved yet."""
        size = task.size_of(problem) if size is None else size
        return Example(task, problem, size, prompt_of(task, problem), **known)

    def solved(self) -> "Example":
        """With the teacher's trace and answer, if the task has a teacher."""
        if self.is_solved:
            return self
        with self.origin.blamed() if self.origin else contextlib.nullcontext():
            trace, answer = self.task._reference(self.problem)
        return dataclasses.replace(self, trace=trace, answer=answer, is_solved=True)

    def sketched(self, budget: int, rng: random.Random) -> "Example":
        """As `solved`, but of the calls that may be put off, only enough for `budget` tokens."""
        is_output = isinstance(self.task, StreamingTask) and self.task._writes_output_alone
        if is_output or not defines(self.task, "solve"):
            return self.solved()
        trace, answer = taught(self.task, self.problem, LazyTrace(budget - len(self.prompt), rng))
        return dataclasses.replace(self, trace=trace, answer=answer, is_solved=True)

    def as_seen(self, vocabulary: Vocabulary) -> "Example":
        """In a model's own tokens."""
        prompt, trace = vocabulary.as_seen(self.prompt, self.trace)
        return dataclasses.replace(self, prompt=prompt, trace=trace)

    def answer_in(self, trace: list[str]) -> Any:
        """The answer that a finished trace states, or None."""
        # A model may write anything, so a reader that cannot make sense of it has found no answer.
        with contextlib.suppress(ValueError, LookupError):
            read = trace if isinstance(self.task, StreamingTask) else conclusion(trace)
            return self.task.read_answer(self.problem, joined(read).split())
        return None

    def verdict(self, answer: Any) -> bool | None:
        """Whether an answer is right. None if there is nothing to check it with."""
        if not self.task._can_be_scored(self.problem):
            return None
        if answer is None:
            return False
        if defines(self.task, "accepts_answer"):
            return bool(self.task.accepts_answer(self.problem, answer))
        return bool(self.task.is_correct(self.problem, answer, self.solved().answer))
