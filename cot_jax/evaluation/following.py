"""Passes a model's tokens on while it is still writing: to a viewer, or to a task's referee."""

import logging
import time
from collections.abc import Callable, Iterable

from cot_jax.pencil.text import joined
from cot_jax.tasks.example import Example
from cot_jax.tasks.streaming import Referee, StreamingTask, is_long

_logger = logging.getLogger(__name__)
_SECONDS_BETWEEN_REPORTS = 10

Output = Callable[[Iterable[str]], None]
"""Is given the lines that a referee finds, some at a time."""


class Follower:
    """Follows one attempt."""

    def __init__(
        self,
        example: Example,
        decode: Callable[[Iterable[int]], list[str]],
        watch: Callable[[list[str]], None] | None,
        output: Output | None,
    ) -> None:
        task, problem = example.task, example.problem
        self._decode, self._watch, self._output = decode, watch, output
        self._referee = task.referee(problem) if isinstance(task, StreamingTask) else None
        self._is_long, self._most = is_long(task, problem), task.most_tokens(problem)
        self._held: list[int] = []  # The start of a character that spans several tokens.
        self._count, self._reported = 0, time.monotonic()

    def tell(self, ids: Iterable[int], last: bool = False) -> None:
        """Takes the next tokens."""
        if not (self._watch or self._is_long):
            return
        self._held.extend(ids)
        tokens = self._decode(self._held)
        while tokens and not (tokens[-1] or last):
            tokens.pop()
        del self._held[: len(tokens)]
        if self._watch:
            self._watch(tokens)
        if self._is_long:
            self._show_referee(tokens)
            self._report(len(tokens))

    def finish(self, trace: list[str]) -> Referee | None:
        """The task's referee, once it has seen every token."""
        self.tell((), last=True)
        if self._referee and not self._is_long:  # A language model spells its words in pieces.
            self._show_referee(joined(trace).split())
        return self._referee

    def _show_referee(self, tokens: list[str]) -> None:
        assert self._referee
        lines = list(self._referee.read(tokens))
        if self._output:
            self._output(lines)

    def _report(self, count: int) -> None:
        self._count += count
        if not self._watch and time.monotonic() > self._reported + _SECONDS_BETWEEN_REPORTS:
            self._reported = time.monotonic()
            _logger.info("written %s of about %s tokens", f"{self._count:,}", f"{self._most:,}")
