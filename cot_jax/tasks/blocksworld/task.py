"""Blocksworld as a task. Its answer is a list of actions, or "unsolvable"."""

import itertools
import random
import re
from collections.abc import Iterator

from cot_jax.config.schema import TaskConfig
from cot_jax.pencil.trace import Trace
from cot_jax.tasks.blocksworld.planner import KINDS, WORDS, Planner, spell
from cot_jax.tasks.blocksworld.reader import read_world
from cot_jax.tasks.blocksworld.world import (
    AIR,
    TABLE,
    UNSOLVABLE,
    Places,
    World,
    has_plan,
    is_valid,
    shortest,
)
from cot_jax.tasks.task import Amount, Task, counts

Plan = list[str] | str

_ACTION = r"(?:pick-up|put-down|(?:un)?stack b[1-9]\d*) b[1-9]\d* "
_SPOILT, _HOLDING = 0.6, 0.05  # Shares of the problems. Most spoilt goals cannot be met.


class Blocksworld(Task[World, Plan]):
    """The size is the number of blocks."""

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        self._counts = counts(self, 2, 50)

    def sample(self, rng: random.Random, size: int) -> World:
        """Random towers. The goal is part of other towers, which may share a base with them."""
        below = _towers(rng, size, [])
        start = World(tuple(f"b{k}" for k in range(1, size + 1)), below, ())
        share = rng.choice((0, 0, 0.5, 0.9))
        bases = [[*itertools.takewhile(lambda _: rng.random() < share, x)] for x in start.towers()]
        end = _towers(rng, size, list(filter(None, bases)))
        stacked, others = rng.choice(((1, 0), (1, 0), (1, 0), (0.7, 0), (0.7, 0.4), (1, 1)))
        goals = {x for x in enumerate(end, 1) if rng.random() < (stacked if x[1] else others)}
        goals |= {
            (AIR, k) for k in range(1, size + 1) if k not in end and rng.random() < others / 2
        }
        if rng.random() < _SPOILT:
            goals.add(_spoiler(rng, start._replace(below=end)))
        alone = [x[0] for x in start.towers() if len(x) == 1 and rng.random() < _HOLDING]
        return start._replace(goals=tuple(sorted(goals)), held=alone[0] if alone else 0)

    def prompt(self, problem: World) -> str:
        return " ".join(spell(problem))

    def solve(self, problem: World, trace: Trace) -> Plan:
        actions = Planner(problem, trace).plan()
        return UNSOLVABLE if actions is None else _named(problem, actions)

    def read_answer(self, problem: World, tokens: list[str]) -> Plan | None:
        if re.fullmatch(f"plan (?:{_ACTION})*+end", " ".join(tokens)):
            return _named(problem, tokens[1:-1])
        return UNSOLVABLE if tokens == [UNSOLVABLE] else None

    def accepts_answer(self, problem: World, answer: Plan) -> bool:
        return is_valid(problem, answer) if isinstance(answer, list) else not has_plan(problem)

    def measures_of(self, problem: World, answer: Plan) -> dict[str, float]:
        fewest = isinstance(answer, list) and shortest(problem)
        return {"length_over_shortest": len(answer) / fewest} if fewest else {}

    def parse(self, text: str) -> World:
        return read_world(text)

    def vocabulary(self) -> list[str]:
        blocks = range(1, max(self._counts) + 1)
        return [*WORDS.split(), *(kind.format(k) for k in blocks for kind in KINDS.split())]

    def size_of(self, problem: World) -> int:
        return len(problem.names)

    def describe(self, problem: World, answer: Plan) -> str:
        return (
            answer if isinstance(answer, str) else "\n".join(answer) or "; the goal holds already"
        )

    def describe_problem(self, problem: World) -> str:
        towers = [x for x in problem.towers() if x != [problem.held]]
        named = " | ".join(" ".join(problem.names[k - 1] for k in tower) for tower in towers)
        held = [f"In the hand: {problem.names[problem.held - 1]}"] if problem.held else []
        goals = " ".join(f"({problem.fact(*goal)})" for goal in problem.goals)
        return "\n".join([f"Towers, from the bottom up: {named}", *held, f"Goal: {goals}"])

    def name_tokens(self, problem: World) -> dict[str, str]:
        kinds = [kind for kind in KINDS.split() if kind != "#{}"]
        return {f"{AIR}:": "air:", f"check{AIR}": "check:air"} | {
            kind.format(k): re.sub(r"(?<=[a-z]){}", ":{}", kind).removeprefix("b:").format(name)
            for k, name in enumerate(problem.names, 1)
            for kind in kinds
        }

    def _amounts(self, given: World, adapted: World) -> Iterator[Amount]:
        yield Amount("b{}", len(given.names), "{} blocks", f"the problem has {len(given.names)}")


def _towers(rng: random.Random, size: int, towers: list[list[int]]) -> Places:
    """Adds the other blocks to some towers, or starts new ones."""
    used, spread = {block for tower in towers for block in tower}, rng.choice((0.1, 0.25, 0.5))
    for block in rng.sample(range(1, size + 1), size):
        if block not in used:
            if not towers or rng.random() < spread:
                towers.append([])
            rng.choice(towers if all(towers) else towers[-1:]).append(block)
    below = {top: on for tower in towers for on, top in itertools.pairwise([TABLE, *tower])}
    return tuple(below[block] for block in range(1, size + 1))


def _spoiler(rng: random.Random, end: World) -> tuple[int, int]:
    """One more goal: any at all, or one that closes a tower into a ring."""
    if rng.random() < 0.4:
        tower = max(end.towers(), key=lambda tower: len(tower) * rng.random())
        return tower[0], tower[-1]
    top, support = rng.sample(range(len(end.names) + 1), 2)
    return top, support


def _named(world: World, tokens: list[str]) -> list[str]:
    """Actions as PDDL writes them. A block that the problem lacks is a LookupError."""
    actions = (found.split() for found in re.findall(_ACTION, " ".join([*tokens, ""])))
    return [
        f"({' '.join([verb, *(world.names[int(block[1:]) - 1] for block in blocks)])})"
        for verb, *blocks in actions
    ]
