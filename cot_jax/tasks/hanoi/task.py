"""Hanoi as a task. Moves are written inside calls and erased, so a plan may have any length.

`5:A>C` moves disk 5 from A to C, `tower5:A>C` is about to move disks 1 to 5 so, and `gather5:C` is
about to bring them to C from where they start.
"""

import functools
import itertools
import random
from collections.abc import Iterator

from cot_jax.config.schema import TaskConfig
from cot_jax.config.sizes import Size
from cot_jax.pencil.trace import Trace
from cot_jax.tasks.hanoi.puzzle import PEGS, Pegs, Puzzle, read_puzzle, spare
from cot_jax.tasks.streaming import StreamingTask
from cot_jax.tasks.task import Amount, counts

_MOST_DISKS = 30  # The decoder counts tokens in 32 bits.
_SCORED = 14  # More disks take minutes to decode.
_SMALL = 4  # A tower this low is moved without inner calls, as each [RETURN] costs a decoding step.


class Hanoi(StreamingTask[Puzzle, int]):
    """The size is the number of disks. The answer is the number of moves, and must be the least."""

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        self._counts = counts(self, 1, _MOST_DISKS)

    @functools.cached_property
    def eval_sizes(self) -> tuple[Size, ...]:
        return tuple(size for size in self._counts if size <= _SCORED) or self.sizes

    def sample(self, rng: random.Random, size: int) -> Puzzle:
        """Any start. Some have long runs of disks on one peg, as the textbook's tower has."""
        pegs, sticks = [rng.choice(PEGS)], rng.choice((0, 0, 0.7, 0.97))
        while len(pegs) < size:
            pegs.append(pegs[-1] if rng.random() < sticks else rng.choice(PEGS))
        return Puzzle("".join(pegs), rng.choice(PEGS))

    def prompt(self, problem: Puzzle) -> str:
        places = [f"{disk}@{peg}" for disk, peg in enumerate(problem.start, 1)]
        return " ".join(["goal", problem.goal, *reversed(places)])

    def solve(self, problem: Puzzle, trace: Trace) -> int:
        return _gather(problem.start, problem.goal, trace)

    def referee(self, problem: Puzzle) -> Pegs:
        return Pegs(problem)

    def accepts_answer(self, problem: Puzzle, answer: int) -> bool:
        return answer == problem.shortest()

    def most_tokens(self, problem: Puzzle) -> int:
        return problem.shortest() * 27 // 16 + 12 * len(problem.start)

    def parse(self, text: str) -> Puzzle:
        return read_puzzle(text)

    def vocabulary(self) -> list[str]:
        tokens = ["goal", "done", *PEGS]
        for disk in range(1, max(self._counts) + 1):
            moves = [f"{disk}:{a}>{b}" for a, b in itertools.permutations(PEGS, 2)]
            tokens += [*moves, *(f"tower{move}" for move in moves)]
            tokens += [f"{disk}@{peg}" for peg in PEGS] + [f"gather{disk}:{peg}" for peg in PEGS]
        return tokens

    def size_of(self, problem: Puzzle) -> int:
        return len(problem.start)

    def describe(self, problem: Puzzle, answer: int) -> str:
        return f"The plan has {answer:,} move{'s' * (answer != 1)}."

    def describe_problem(self, problem: Puzzle) -> str:
        disks = list(enumerate(problem.start, 1))[::-1]
        stacks = (" ".join([f"{peg}:", *(str(k) for k, at in disks if at == peg)]) for peg in PEGS)
        return "\n".join([f"Bring every disk to {problem.goal}. From the bottom up:", *stacks])

    def _amounts(self, given: Puzzle, adapted: Puzzle) -> Iterator[Amount]:
        yield Amount("{}@A", len(given.start), "{} disks", f"the puzzle has {len(given.start)}")


def _gather(start: str, goal: str, trace: Trace) -> int:
    """Brings the smallest disks, which start on these pegs, to the goal."""
    if not start:
        return 0
    disk, peg = len(start), start[-1]
    with trace.call() as frame:
        trace.extend((f"gather{disk}:{goal}", f"{disk}@{peg}"))
        if peg == goal:
            moves = _gather(start[:-1], goal, trace)
        else:
            moves = _gather(start[:-1], spare(peg, goal), trace) + 2 ** (disk - 1)
            trace.extend((f"{disk}:{peg}>{goal}",))
            _tower(disk - 1, spare(peg, goal), goal, trace)
        frame.answer("done")
    return moves


def _tower(disk: int, source: str, target: str, trace: Trace) -> None:
    if not disk:
        return
    with trace.call(again=lambda: _tower(disk, source, target, trace)) as frame:
        if not frame.skipped:
            trace.extend((f"tower{disk}:{source}>{target}",))
            if disk <= _SMALL:
                trace.extend(_moves(disk, source, target))
            else:
                _tower(disk - 1, source, spare(source, target), trace)
                trace.extend((f"{disk}:{source}>{target}",))
                _tower(disk - 1, spare(source, target), target, trace)
        frame.answer("done")


@functools.cache
def _moves(disk: int, source: str, target: str) -> tuple[str, ...]:
    if not disk:
        return ()
    aside = spare(source, target)
    there, back = _moves(disk - 1, source, aside), _moves(disk - 1, aside, target)
    return (*there, f"{disk}:{source}>{target}", *back)
