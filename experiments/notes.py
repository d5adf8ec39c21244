"""A task whose teacher keeps more than it needs: `--exp=experiments/notes.py`.

A program adds and subtracts digits, modulo 10. Each line is a call, and only its result is ever
used again. But the teacher's summary also keeps each piece of the working, three times out of five.
"""

import random
from typing import NamedTuple

import cot_jax

_NAMES = "abcdefghijklmnop"


class Line(NamedTuple):
    """Sets the next variable to an earlier one, plus or minus a digit."""

    source: int
    change: int


Program = tuple[Line, ...]


class Notes(cot_jax.Task[Program, int]):
    """The size is the number of lines. `a` is 0, and the answer is the last variable."""

    needless = cot_jax.Option(0.6, "The chance that a summary keeps a needless note.", most=1)

    def sample(self, rng: random.Random, size: int) -> Program:
        return tuple(Line(rng.randint(max(k - 2, 0), k), rng.randint(-4, 4)) for k in range(size))

    def prompt(self, problem: Program) -> str:
        lines = zip(_NAMES[1:], problem, strict=False)
        return " ".join(f"{name}= {_NAMES[x.source]}? {x.change:+}" for name, x in lines) + " ."

    def solve(self, problem: Program, trace: cot_jax.Trace) -> int:
        rng, values = random.Random(str(problem)), [0]
        trace.write("a:", "0")
        for name, (source, change) in zip(_NAMES[1:], problem, strict=False):
            values.append((values[source] + change) % 10)
            notes = [f"{name}= {_NAMES[source]}?", f"was{values[source]}", f"by {change:+}"]
            with trace.call() as frame:
                trace.write(*notes, f"is{values[-1]}")
                kept = [note for note in notes if rng.random() < self.needless]
                frame.answer(*kept, f"{name}:", str(values[-1]))
        trace.write("answer", str(values[-1]))
        return values[-1]

    def read_answer(self, problem: Program, tokens: list[str]) -> int | None:
        return int(tokens[-1]) if tokens[-2] == "answer" else None

    def reward_for(
        self, problem: Program, answer: int | None, is_right: bool, trace: list[str]
    ) -> float:
        """A guess is right once in ten, so it would beat running out of room if it cost nothing."""
        return 1.0 if is_right else 0.0 if answer is None else -1.0


SETTINGS = {"task.size": "4-12", "model.context": 256, "model.heads": 2}
SETTINGS |= {"data.row": 1024, "train.steps": 1500, "train.curriculum": 0.2}
