"""A problem, and what judges a plan for it: the domain's four operators on sets of facts."""

import graphlib
from collections.abc import Iterator
from typing import NamedTuple

UNSOLVABLE = "unsolvable"
TABLE = AIR = 0
"""Blocks count from 1. A block that is to be clear has the air on it."""

_MOST_STATES = 20_000  # In the search for a shortest plan.
# What each operator needs and takes away, and what it adds.
_OPERATORS = {
    ("pick-up", 1): ("clear {0}, ontable {0}, handempty", "holding {0}"),
    ("put-down", 1): ("holding {0}", "clear {0}, ontable {0}, handempty"),
    ("stack", 2): ("holding {0}, clear {1}", "on {0} {1}, clear {0}, handempty"),
    ("unstack", 2): ("on {0} {1}, clear {0}, handempty", "holding {0}, clear {1}"),
}

Places = tuple[int, ...]  # What each block stands on, from block 1.


class World(NamedTuple):
    """Where the blocks are, and what is wanted of some."""

    names: tuple[str, ...]
    below: Places  # A block in the hand counts as on the table.
    goals: tuple[tuple[int, int], ...]  # What is to be on what, sorted.
    held: int = 0

    def facts(self) -> set[str]:
        """All that holds at the start."""
        blocks = [k for k in range(1, len(self.names) + 1) if k != self.held]
        facts = {self.fact(k, self.below[k - 1]) for k in blocks}
        facts |= {self.fact(AIR, k) for k in blocks if k not in self.below}
        return facts | {f"holding {self.names[self.held - 1]}" if self.held else "handempty"}

    def fact(self, top: int, support: int) -> str:
        """In the domain's words."""
        if top and support:
            return f"on {self.names[top - 1]} {self.names[support - 1]}"
        return f"{'ontable' if top else 'clear'} {self.names[(top or support) - 1]}"

    def towers(self) -> Iterator[list[int]]:
        """Each from the bottom up."""
        above = {support: block for block, support in enumerate(self.below, 1)}
        for block, support in enumerate(self.below, 1):
            if support == TABLE:
                tower = [block]
                while tower[-1] in above:
                    tower.append(above[tower[-1]])
                yield tower


def is_valid(world: World, plan: list[str]) -> bool:
    """Whether each action, such as "(stack a b)", can be taken, to the goal and a free hand."""
    facts = world.facts()
    for action in plan:
        name, *blocks = action.strip("()").split()
        if (name, len(blocks)) not in _OPERATORS:
            return False
        needed, added = ({*x.format(*blocks).split(", ")} for x in _OPERATORS[name, len(blocks)])
        if not needed <= facts:
            return False
        facts = facts - needed | added
    return {"handempty", *(world.fact(*goal) for goal in world.goals)} <= facts


def has_plan(world: World) -> bool:
    """Any towers can be built from any others, so only a goal that contradicts itself has none."""
    tops = [top for top, _ in world.goals if top != AIR]
    supports = [support for _, support in world.goals if support != TABLE]
    try:
        graphlib.TopologicalSorter({top: [on] for top, on in world.goals if top}).prepare()
    except graphlib.CycleError:
        return False
    return len(set(tops)) == len(tops) and len(set(supports)) == len(supports)


def settled(world: World, below: Places) -> set[int]:
    """The blocks that need never move, and the table."""
    wishes, wanted = dict(world.goals), {support for _, support in world.goals} - {TABLE}
    found = {TABLE}
    for tower in world._replace(below=below).towers():
        for block, support in zip(tower, [TABLE, *tower], strict=False):
            if wishes[block] != support if block in wishes else support in wanted:
                break
            found.add(block)
    return found


def shortest(world: World) -> int | None:
    """The fewest actions, or None if the hand is full at the start or the search grows too large.

    A move that settles a block is never wrong, so the search branches only
    on which block to put aside when there is no such move.
    """
    states, moves, seen = {world.below}, 0, 0
    while not world.held and (seen := seen + len(states)) <= _MOST_STATES:
        following = [_successors(world, below) for below in states]
        if not all(following):
            return 2 * moves
        states, moves = {state for each in following for state in each}, moves + 1
    return None


def _successors(world: World, below: Places) -> list[Places]:
    done, wishes, aside = settled(world, below), dict(world.goals), []
    for block, support in enumerate(below, 1):
        if block in done or block in below:
            continue
        wish = wishes.get(block, TABLE)
        if wish == TABLE or (wish in done and wish not in below):
            return [(*below[: block - 1], wish, *below[block:])]
        if support != TABLE:
            aside.append((*below[: block - 1], TABLE, *below[block:]))
    return aside
