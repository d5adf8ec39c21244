"""Einstein's puzzle as a task. Its answer is the whole grid."""

import dataclasses
import random
from collections.abc import Iterator

from cot_jax.config.schema import TaskConfig
from cot_jax.config.sizes import Size, size_order
from cot_jax.errors import InputError, UserError
from cot_jax.pencil.trace import Trace
from cot_jax.tasks.document import shown
from cot_jax.tasks.einstein.exact import two_solutions, without_spare_clues
from cot_jax.tasks.einstein.puzzle import (
    FEWEST,
    MOST,
    PLACING,
    RELATIONS,
    WORDING,
    Grid,
    Name,
    Puzzle,
    blank,
)
from cot_jax.tasks.einstein.reader import read_puzzle
from cot_jax.tasks.einstein.sampler import most_clues, relabelled, sample_puzzle
from cot_jax.tasks.einstein.search import SETS, WORDS, Search
from cot_jax.tasks.options import Option, Share
from cot_jax.tasks.task import Amount, Task

Houses = list[dict[str, Name]]
"""From left to right, each house's value in every category."""

_NO_SOLUTION = "the puzzle has no solution: its clues contradict each other"


class Einstein(Task[Puzzle, Houses]):
    """The size `4x3` is 4 houses by 3 categories, and `4` is 4x4."""

    other_shapes = Share("The share of puzzles that favour some relations, or have spare clues.")
    mark_last = Option(False, "Whether the prompt marks its last clue, where each round starts.")

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        self._shapes = [_shape(size) for size in self.sizes]
        if not all(FEWEST <= side <= MOST for shape in self._shapes for side in shape):
            raise UserError(
                f"--task.size={config.size}: einstein has {FEWEST} to {MOST} houses "
                f"and {FEWEST} to {MOST} categories"
            )

    def sample(self, rng: random.Random, size: Size) -> Puzzle:
        return sample_puzzle(rng, *_shape(size), self.other_shapes)

    def variant(self, rng: random.Random, problem: Puzzle) -> Puzzle:
        return relabelled(rng, problem)

    def prompt(self, problem: Puzzle) -> str:
        return _spelt(problem, self.mark_last)

    def solve(self, problem: Puzzle, trace: Trace) -> Houses:
        solution = Search(problem, trace).solve()
        if solution is None:
            raise InputError(_NO_SOLUTION)
        return _houses(problem, solution)

    def read_answer(self, problem: Puzzle, tokens: list[str]) -> Houses | None:
        stated = tokens[-2 * len(problem.values) - 1 :]
        places, size = stated[2::2], problem.houses
        if stated[:1] != ["Answer:"] or stated[1::2] != problem.tokens:
            return None
        every = [SETS[1 << house] for house in range(size)]
        if any(sorted(places[k : k + size]) != every for k in range(0, len(problem.values), size)):
            return None
        return _houses(problem, [SETS.index(place) for place in places])

    def parse(self, text: str) -> Puzzle:
        puzzle = read_puzzle(text)
        solutions = two_solutions(puzzle)
        if not solutions:
            raise InputError(_NO_SOLUTION)
        for name, one, other in zip(puzzle.values, solutions[0], solutions[-1], strict=True):
            if one != other:
                raise InputError(
                    f"the puzzle has several solutions: {shown(name)} can be in house "
                    f"{SETS[one]} or {SETS[other]}; add a clue"
                )
        return puzzle

    def vocabulary(self) -> list[str]:
        houses = max(houses for houses, _ in self._shapes)
        clues = max(most_clues(*shape) for shape in self._shapes)
        tokens = [*WORDS.split(), *RELATIONS, *SETS[: 1 << houses]]
        tokens += [f"#{k}" for k in range(1, clues + 1)]
        for shape in self._shapes:
            tokens += [*_heading(*shape).split(), *blank(*shape).tokens]
        return list(dict.fromkeys(tokens + ["last"] * self.mark_last))

    def canonical(self, problem: Puzzle) -> str:
        clues = sorted(clue.canonical() for clue in problem.clues)
        return _spelt(dataclasses.replace(problem, clues=tuple(clues)))

    def size_of(self, problem: Puzzle) -> Size:
        houses, categories = problem.houses, len(problem.categories)
        return houses if houses == categories else f"{houses}x{categories}"

    def adapt(self, problem: Puzzle) -> Puzzle:
        """Drops spare clues if the model has seen none, or not so many.

        That takes the exact solver, on which no score on ZebraLogic's English may lean.
        """
        most = most_clues(problem.houses, len(problem.categories))
        is_known = self.other_shapes and len(problem.clues) <= most
        return problem if is_known or problem.is_english else without_spare_clues(problem)

    def describe(self, problem: Puzzle, answer: Houses) -> str:
        """A table with a row for each house."""
        rows = self.answer_grid(problem, answer)
        cells = [[" ".join(str(name).split()) for name in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)

    def answer_grid(self, problem: Puzzle, answer: Houses) -> list[list[Name]]:
        categories = problem.categories
        rows = [[k, *map(house.__getitem__, categories)] for k, house in enumerate(answer, 1)]
        return [["house", *categories], *rows]

    def describe_problem(self, problem: Puzzle) -> str:
        names, houses = problem.names, problem.houses
        lines = [
            f"{category}: {', '.join(map(str, problem.values[k * houses : (k + 1) * houses]))}"
            for k, category in enumerate(problem.categories)
        ]
        lines += [
            f"{k}. {names[a]} {WORDING[relation]} {b + 1 if relation in PLACING else names[b]}"
            for k, (relation, a, b) in enumerate(problem.clues, 1)
        ]
        return "\n".join(lines)

    def name_tokens(self, problem: Puzzle) -> dict[str, str]:
        pairs = zip(problem.tokens, problem.names, strict=True)
        return {token: name for token, name in pairs if name != token}

    def _changes(self, given: Puzzle, adapted: Puzzle) -> Iterator[str]:
        if self.name_tokens(adapted):
            yield "The values were renumbered: the model reads them as A1, A2, ... B1, B2, ..."
        dropped, kept = [], list(adapted.clues)
        for number, clue in enumerate(given.clues, 1):
            if kept[:1] == [clue]:
                del kept[0]
            else:
                dropped.append(str(number))
        if dropped:
            yield (
                f"Clues dropped, as they follow from the others: {', '.join(dropped)}. "
                "The trace numbers those that are left from #1."
            )

    def _amounts(self, given: Puzzle, adapted: Puzzle) -> Iterator[Amount]:
        for noun, count in (("houses", adapted.houses), ("categories", len(adapted.categories))):
            yield Amount(f"{noun}={{}}", count, f"{{}} {noun}", f"the puzzle has {count}")
        count = len(adapted.clues)
        has = "has" if count == len(given.clues) else "needs"
        yield Amount("#{}", count, "{} clues", f"the puzzle {has} {count}")


def _shape(size: Size) -> tuple[int, int]:
    sides = size_order(size)
    return sides[0], sides[-1]


def _spelt(puzzle: Puzzle, mark_last: bool = False) -> str:
    names = puzzle.tokens
    clues = [
        f"#{k} {names[a]} {relation} {b + 1 if relation in PLACING else names[b]}"
        for k, (relation, a, b) in enumerate(puzzle.clues, 1)
    ]
    if mark_last and clues:
        clues.insert(-1, "last")
    return " ".join([_heading(puzzle.houses, len(puzzle.categories)), *clues])


def _heading(houses: int, categories: int) -> str:
    return f"houses={houses} categories={categories}"


def _houses(puzzle: Puzzle, solution: Grid) -> Houses:
    houses: Houses = [{} for _ in range(puzzle.houses)]
    for value, (name, place) in enumerate(zip(puzzle.values, solution, strict=True)):
        houses[place.bit_length() - 1][puzzle.categories[value // puzzle.houses]] = name
    return houses
