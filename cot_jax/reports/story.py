"""An attempt as the viewer tells it, in the terms of its task and its user."""

import contextlib
import dataclasses
import os
from typing import Any

from cot_jax.errors import excerpt
from cot_jax.evaluation.attempt import Attempt
from cot_jax.pencil.text import Piece
from cot_jax.reports.viewer import Outcome, Shown, TraceView
from cot_jax.tasks.example import Example

_LONGEST_TEXT, _LONGEST_TITLE = 20_000, 70


def view_of(attempt: Attempt) -> TraceView:
    """The page of a model's attempt, or of the teacher's own trace."""
    example, own = attempt._example, attempt.reference is attempt.trace
    verdict = "Reference" if own else _verdict(attempt)
    view = TraceView(
        attempt.prompt,
        attempt.trace,
        None if own or attempt.status == "out_of_range" else attempt.reference or None,
        erase=attempt.mode.erases,
        title=f"{attempt.task} ({verdict.lower()})",
    )
    if example is None:
        return view
    task, problem = example.task, str(example.task.describe_problem(example.given))
    kept = len(attempt.trace)
    cut = [f"Only the first {kept:,} tokens are shown."] if kept < attempt.tokens else []
    is_reference_right = task.is_teacher_exact and not attempt.correct
    outcome = Outcome(
        problem=excerpt(problem, _LONGEST_TEXT),
        answer=_shown(example, attempt.answer),
        verdict=verdict,
        stop=_stop(attempt, "reference algorithm" if own else "model"),
        correct=None if own else attempt.correct,
        right_answer=_shown(example, attempt.reference_answer) if is_reference_right else None,
        notes=[*task._changes(example.given, example.problem), *cut],
    )
    # A language model may spell a word in pieces, each of which would pass for another word.
    in_pieces = any(isinstance(token, Piece) for token in attempt.prompt)
    names = {} if in_pieces else task.name_tokens(example.problem)
    return dataclasses.replace(
        view,
        title=f"{attempt.task}: {_label(example, problem, attempt.digest)} ({verdict.lower()})",
        _outcome=outcome,
        _names={str(token): str(name) for token, name in names.items()},
    )


def _verdict(attempt: Attempt) -> str:
    if attempt.status == "out_of_range":
        return "Out of range"
    if attempt.answer is None:
        return "No answer"
    return {True: "Right", False: "Wrong", None: "Unchecked"}[attempt.correct]


def _stop(attempt: Attempt, writer: str) -> str:
    reason = attempt.reason.replace("the model", f"the {writer}", 1)
    reason = reason and f"{reason[0].upper()}{reason[1:]}."
    if attempt.status != "done":
        return reason
    return f"The {writer} finished after {attempt.tokens:,} tokens. {reason}".strip()


def _shown(example: Example, answer: Any) -> Shown | None:
    if answer is None:
        return None
    # A task may describe only answers that make sense, and a model's need not.
    with contextlib.suppress(ValueError, LookupError, TypeError):
        if grid := example.task.answer_grid(example.problem, answer):
            return [list(map(str, row)) for row in grid]
        answer = example.task.describe(example.problem, answer)
    return excerpt(str(answer), _LONGEST_TEXT)


def _label(example: Example, problem: str, digest: bytes) -> str:
    """Tells a page from others: by the problem's file, the problem itself, or else its digest."""
    origin, line = example.origin, " ".join(problem.split())
    if origin and os.path.isfile(origin.name):
        return os.path.basename(origin.name)
    if len(line) <= _LONGEST_TITLE:
        return line
    return f"{excerpt(line, _LONGEST_TITLE // 2)} #{digest[:3].hex()}"
