"""What a model wrote for one problem, judged."""

import dataclasses
from typing import Any

import numpy as np

from cot_jax.config.sizes import Size
from cot_jax.decoding.decoder import Dropped
from cot_jax.pencil.mode import Mode
from cot_jax.pencil.vocabulary import RETURN
from cot_jax.tasks.example import Example
from cot_jax.tasks.splits import digest_of
from cot_jax.tasks.streaming import Referee
from cot_jax.tasks.task import Witness

STATUSES = ("done", "context_overflow", "budget", "malformed", "out_of_range")


@dataclasses.dataclass(frozen=True)
class Attempt:
    """A trace, beside the teacher's."""

    answer: Any  # The writer's own, and only if it finished.
    correct: bool | None  # None if out of range, or with nothing to check against.
    status: str
    max_context: int
    reason: str  # Why there is no correct answer; otherwise empty.
    mode: Mode
    index: int  # The problem's place among those given.
    sample: int  # Which of the attempts at the problem this is.
    id: Any
    task: str
    size: Size | None
    problem: Any = dataclasses.field(repr=False)
    digest: bytes = dataclasses.field(repr=False)  # The same for problems that are the same.
    prompt: list[str] = dataclasses.field(repr=False)
    trace: list[str] = dataclasses.field(repr=False)
    reference: list[str] = dataclasses.field(repr=False)
    reference_answer: Any = dataclasses.field(repr=False)
    # The model's, of each token of the trace, and then of the end token if it was written.
    log_probs: np.ndarray = dataclasses.field(repr=False, compare=False)
    _example: Example | None = dataclasses.field(repr=False, compare=False)  # For the viewer.
    assignment: list[int] | None = None  # The writer's own, if it calls a formula satisfiable.
    _dropped: Dropped = dataclasses.field(default=Dropped(), repr=False)

    @property
    def tokens(self) -> int:
        """How many were written. Of a very long plan, `trace` has only the first."""
        return len(self.trace) + self._dropped.tokens

    def __getstate__(self) -> dict[str, Any]:
        """Without the task, whose class may be from a file that cannot be imported."""
        return vars(self) | {"_example": None}

    @property
    def log_prob(self) -> float | None:
        """Of all that the model wrote. None if it was not asked."""
        if self.status == "out_of_range":
            return None
        return float(self.log_probs.sum(dtype=float)) + self._dropped.log_prob


def judge(
    example: Example,
    mode: Mode,
    status: str,
    trace: list[str],
    max_context: int,
    *,
    log_probs: np.ndarray = np.zeros(0, np.float32),  # noqa: B008
    index: int = 0,
    sample: int = 0,
    beyond: str = "",
    referee: Referee | None = None,
    dropped: Dropped = Dropped(),  # noqa: B008
) -> Attempt:
    """Reads a finished trace's answer, and checks it. `beyond` says what is out of range."""
    answer, count = None, len(trace) + dropped.tokens
    if status == "done":
        answer = referee.answer() if referee else example.answer_in(trace)
    correct = None if beyond else example.verdict(answer)
    wrong = f"the model {'gave no answer' if answer is None else 'answered wrongly'}"
    witness = Witness()
    if mode is not Mode.DIRECT:
        witness = example.task._witness(example.given, example.problem, answer, trace)
    if correct and witness.flaw:
        correct, wrong = False, witness.flaw
    if referee and (flaw := referee.flaw()):
        correct, wrong = False, f"the model's plan fails: {flaw}"
    reason = {
        "done": wrong,
        "context_overflow": f"the model filled its context after {count:,} tokens",
        "budget": f"the model had not finished within its budget of {count:,} tokens",
        "malformed": f"the model's token {count:,} is a {RETURN} with nothing to erase",
        "out_of_range": f"the problem is out of range: {beyond}",
    }[status]
    if correct is None and status == "done":
        reason = "the file of traces has no answer to check this one against"
    if correct is False and (unlearnt := example.task._unlearnt(example.problem)):
        reason += f"; {unlearnt}"
    return Attempt(
        answer=answer,
        correct=correct,
        status=status,
        max_context=max_context,
        reason="" if correct else reason,
        mode=mode,
        index=index,
        sample=sample,
        id=example.id,
        task=example.task.config.name,
        size=example.size,
        problem=example.problem,
        digest=digest_of(example.task, example.problem),
        prompt=example.prompt,
        trace=trace,
        reference=mode.written(example.trace),
        reference_answer=example.answer,
        log_probs=log_probs,
        _example=dataclasses.replace(example, trace=[]),
        assignment=witness.literals,
        _dropped=dropped,
    )
