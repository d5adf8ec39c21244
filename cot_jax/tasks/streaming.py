"""Tasks whose output may outgrow any context: it is written in calls, and read as it goes by."""

import abc
from collections.abc import Iterable
from typing import Any

from cot_jax.tasks.task import Answer, Problem, Task

KEPT_TOKENS = 250_000
"""Of a longer trace only this start is kept, and the teacher writes no reference for it."""


class Referee(abc.ABC):
    """Follows one attempt. It should hold no more than it needs to judge the tokens to come."""

    @abc.abstractmethod
    def read(self, tokens: list[str]) -> Iterable[str]:
        """Takes the next tokens, erased or not, and gives the lines of output among them."""

    @abc.abstractmethod
    def answer(self) -> Any:
        """What the tokens so far amount to."""

    @abc.abstractmethod
    def flaw(self) -> str:
        """Why the answer would not count if the trace ended here; otherwise empty."""


class StreamingTask(Task[Problem, Answer]):
    """A task with a `referee` in place of `read_answer`."""

    _writes_output_alone = False  # As in the mode `direct`, where nothing may be erased.

    @abc.abstractmethod
    def referee(self, problem: Problem) -> Referee:
        """A new referee for an attempt at the problem."""

    @abc.abstractmethod
    def most_tokens(self, problem: Problem) -> int:
        """A bound on the trace's length, found without writing it."""

    def read_answer(self, problem: Problem, tokens: list[str]) -> Answer | None:
        """The referee's answer for a whole trace."""
        referee = self.referee(problem)
        list(referee.read(tokens))
        return referee.answer()

    def _reference(self, problem: Problem) -> tuple[list[str], Answer | None]:
        tokens, answer = super()._reference(problem)
        if self._writes_output_alone:
            referee = self.referee(problem)
            tokens = [token for token in tokens if list(referee.read([token]))]
        return tokens, answer


def is_long(task: Task, problem: Any) -> bool:
    """Whether a problem's trace is followed as it is written, and not kept."""
    return isinstance(task, StreamingTask) and task.most_tokens(problem) > KEPT_TOKENS
