"""The teacher: it checks the goal, then moves one block a round and writes the state anew.

A block is `set` if it need never move again, and `loose` otherwise. A round looks for a block that
can be set at once, and failing that puts one aside on the table. Blocks are counted down, so that
every list ends alike, and each kind of statement has tokens of its own.
"""

from collections.abc import Iterator

from cot_jax.pencil.trace import Trace
from cot_jax.tasks.blocksworld.world import AIR, TABLE, UNSOLVABLE, World

WORDS = (
    "blocks holding goal table any ok twice taken cycle done covered ready wait stuck "
    f"plan end pick-up put-down stack unstack {UNSOLVABLE} {AIR}: check{AIR}"
)
KINDS = (
    "#{} @{} at{} {}: to{} check{} need{} follow{} mark{} set{} loose{} on{} ?{} place{} lift{} b{}"
)


def spell(world: World) -> Iterator[str]:
    """The prompt: the towers from the bottom up, then what is wanted of each block."""
    yield from ("blocks", f"#{len(world.names)}")
    if world.held:
        yield from ("holding", f"b{world.held}")
    for tower in world.towers():
        for block in tower:
            yield from (f"@{block}", _place("at", world.below[block - 1]))
    yield "goal"
    for block, wishes in _wishes(world).items():
        yield from (f"{block}:", *([_place("to", wish) for wish in wishes] or ["any"]))


def _wishes(world: World) -> dict[int, list[int]]:
    wishes: dict[int, list[int]] = {block: [] for block in range(len(world.names), -1, -1)}
    for top, support in world.goals:
        wishes[top].append(support)
    return wishes


def _place(kind: str, support: int | None) -> str:
    return "any" if support is None else f"{kind}{support}" if support else "table"


class Planner:
    """Writes the trace of one problem."""

    def __init__(self, world: World, trace: Trace) -> None:
        self._world, self._trace, self._write = world, trace, trace.write
        self._blocks = range(len(world.names), 0, -1)
        self._below = dict(enumerate(world.below, 1))
        self._wish = {top: support for top, support in world.goals if top != AIR}
        self._set = {TABLE}

    def plan(self) -> list[str] | None:
        """The tokens of its actions, or None if there is no plan."""
        with self._trace.call() as frame:
            if not (self._has_no_clash() and self._has_no_cycle()):
                frame.answer(UNSOLVABLE)
                return None
            self._mark()
            actions = ["put-down", f"b{self._world.held}"] if self._world.held else []
            frame.tail_call(*self._state(), keep=["plan", *actions])
            while move := self._move():
                frame.tail_call(*self._state(), keep=move)
                actions += move
            frame.answer("end")
        return actions

    def _has_no_clash(self) -> bool:
        """Whether no block is wanted on two things, or under two."""
        needed = set()
        for block, wishes in _wishes(self._world).items():
            self._write(f"check{block}", "" if wishes else "any")
            for count, support in enumerate(wishes):
                if count and block != AIR:
                    self._write("twice")
                    return False
                self._write(_place("need", support), "taken" if support in needed else "ok")
                if support in needed:
                    return False
                needed |= {support} - {TABLE}
        return True

    def _has_no_cycle(self) -> bool:
        for start in self._blocks:
            self._write(f"follow{start}", _place("to", block := self._wish.get(start)))
            while block and block != start:
                self._write(_place("to", block := self._wish.get(block)))
            if block:
                self._write("cycle")
                return False
        return True

    def _mark(self) -> None:
        """Finds the blocks that are set from the start.

        Whether a support is wanted is asked as the check asked it. In words of its own, a model
        meets the question too seldom to learn it.
        """
        wanted = {support for _, support in self._world.goals} - {TABLE}
        for block in (block for tower in self._world.towers() for block in tower):
            support, wish = self._below[block], self._wish.get(block)
            self._write(f"mark{block}", _place("at", support), self._status(support))
            if support in self._set:
                self._write(_place("to", wish))
                if wish is None:
                    self._write(_place("need", support), "taken" if support in wanted else "ok")
                if wish == support or (wish is None and support not in wanted):
                    self._set.add(block)
            self._write(self._status(block))

    def _move(self) -> list[str]:
        """One round. It gives two actions, or none if every block is set."""
        stuck = 0
        for block in self._blocks:
            self._write(f"?{block}")
            verdict = self._verdict(block)
            self._write(verdict)
            if verdict == "ready":
                self._set.add(block)
                self._write(f"place{block}", _place("to", wish := self._wish.get(block, TABLE)))
                return self._carry(block, wish)
            stuck = block if verdict == "stuck" else stuck
        if stuck:
            self._write(f"lift{stuck}", "table")
        return self._carry(stuck, TABLE) if stuck else []

    def _verdict(self, block: int) -> str:
        if block in self._set or block in self._below.values():
            return "done" if block in self._set else "covered"
        self._write(_place("to", wish := self._wish.get(block)), self._status(wish))
        if not wish or (wish in self._set and wish not in self._below.values()):
            return "ready"
        if wish in self._set:
            self._write("covered")
        return "stuck" if self._below[block] else "wait"

    def _carry(self, block: int, target: int) -> list[str]:
        name, source, self._below[block] = f"b{block}", self._below[block], target
        taking = ["unstack", name, f"b{source}"] if source else ["pick-up", name]
        return taking + (["stack", name, f"b{target}"] if target else ["put-down", name])

    def _status(self, block: int | None) -> str:
        return f"{'set' if block in self._set else 'loose'}{block}" if block else ""

    def _state(self) -> Iterator[str]:
        for block in self._blocks:
            yield from (self._status(block), _place("on", self._below[block]))
