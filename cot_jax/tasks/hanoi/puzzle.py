"""A start and a goal peg: how they are read, and how a plan is checked move by move."""

import re
from typing import NamedTuple

from cot_jax.errors import InputError, excerpt
from cot_jax.tasks.streaming import Referee

PEGS = "ABC"
MAX_DISKS = 64

_EXAMPLE = "each disk's peg from the smallest up, then the goal peg, as in ABCA -> C"
_MOVE = re.compile(r"([1-9][0-9]?):([ABC])>([ABC])")


class Puzzle(NamedTuple):
    """Smaller disks lie on larger ones, so their pegs say it all."""

    start: str  # Each disk's peg, from the smallest up.
    goal: str

    def shortest(self) -> int:
        """The fewest moves. A disk that is out of place costs one, and a tower of all above it."""
        moves, goal = 0, self.goal
        for smaller, peg in reversed(list(enumerate(self.start))):
            if peg != goal:
                moves, goal = moves + 2**smaller, spare(peg, goal)
        return moves


def spare(first: str, second: str) -> str:
    """The third peg."""
    return PEGS.replace(first, "").replace(second, "")


def read_puzzle(text: str) -> Puzzle:
    """A puzzle as it is typed, in any letter case and spacing, or a prompt."""
    if prompt := re.fullmatch(r"\s*goal ([ABC])((?: [0-9]+@[ABC])++)\s*", text):
        disks, pegs = zip(*(word.split("@") for word in reversed(prompt[2].split())), strict=True)
        if any(disk != str(number) for number, disk in enumerate(disks, 1)):
            raise InputError("a prompt counts its disks down to 1, as in goal C 2@A 1@B")
        text = f"{''.join(pegs)} -> {prompt[1]}"
    sides = re.split(r"-->|[-–—=]>|[→⇒]", text.strip().strip("\"'“”‘’").upper(), maxsplit=2)
    if len(sides) != 2:
        raise InputError(f"expected {_EXAMPLE}, found {excerpt(text.strip(), 40)!r}")
    start, goal = (re.sub(r"[\s,]", "", side) for side in sides)
    if stray := re.search("[^ABC]", start + goal):
        raise InputError(f"{stray[0]!r} is none of the pegs A, B and C; give {_EXAMPLE}")
    if not start:
        raise InputError(f"it has no disk before the arrow; give {_EXAMPLE}")
    if len(set(goal)) != 1 or len(goal) not in (1, len(start)):
        raise InputError(f"all disks end on one peg; give {_EXAMPLE}")
    if len(start) > MAX_DISKS:
        raise InputError(f"it has {len(start):,} disks, and the limit is {MAX_DISKS}")
    return Puzzle(start, goal[0])


class Pegs(Referee):
    """Plays the moves among the tokens on three stacks. Its answer is how many there were."""

    def __init__(self, puzzle: Puzzle) -> None:
        self._puzzle, self._count, self._illegal = puzzle, 0, ""
        self._stacks: dict[str, list[int]] = {peg: [] for peg in PEGS}
        for disk in range(len(puzzle.start), 0, -1):
            self._stacks[puzzle.start[disk - 1]].append(disk)

    def read(self, tokens: list[str]) -> list[str]:
        lines = []
        for move in filter(None, map(_MOVE.fullmatch, tokens)):
            self._count += 1
            self._illegal = self._illegal or self._play(int(move[1]), move[2], move[3])
            lines.append(" ".join(move.groups()))
        return lines

    def answer(self) -> int:
        return self._count

    def flaw(self) -> str:
        missing = len(self._puzzle.start) - len(self._stacks[self._puzzle.goal])
        return self._illegal or (f"disks not on the goal peg: {missing}" if missing else "")

    def _play(self, disk: int, source: str, target: str) -> str:
        giving, taking = self._stacks[source], self._stacks[target]
        if giving[-1:] != [disk]:
            return f"move {self._count:,} takes disk {disk}, which is not on top of {source}"
        if taking and taking[-1] <= disk:
            return f"move {self._count:,} puts disk {disk} on disk {taking[-1]}"
        taking.append(giving.pop())
        return ""
