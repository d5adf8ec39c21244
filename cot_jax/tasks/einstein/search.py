"""The algorithm that a model learns: rounds of propagation, then a guess.

Within a context, the set of houses written after a value only ever shrinks. So a model finds a
value's houses as the latest set after it, or equally as the smallest.
"""

from collections.abc import Iterable

from cot_jax.pencil.trace import Trace
from cot_jax.tasks.einstein.puzzle import MOST, PLACING, Grid, Puzzle, supports

WORDS = "=> keep fail taken done open again guess solved Answer:"
SETS = [
    "".join(str(house + 1) for house in range(MOST) if mask >> house & 1) or "none"
    for mask in range(1 << MOST)
]
"""The token for each set of houses."""


class Search:
    """Solves one puzzle into a trace."""

    def __init__(self, puzzle: Puzzle, trace: Trace) -> None:
        self._puzzle, self._houses, self._names = puzzle, puzzle.houses, puzzle.tokens
        self._values = range(len(puzzle.values))
        self._trace = trace

    def solve(self) -> Grid | None:
        """The first solution, if there is any."""
        return self._settle(self._puzzle.open_grid(), self._values)

    def _settle(self, grid: Grid, new: Iterable[int]) -> Grid | None:
        """One call. It opens with the values whose houses are not in the context yet."""
        trace, solution = self._trace, None
        with trace.call() as frame:
            trace.extend(self._cells(grid, new))
            while solution is None:
                before = grid.copy()
                if not (self._use_clues(grid) and self._use_categories(grid)):
                    frame.answer("fail")
                    return None
                if grid != before:
                    trace.write("again")
                    frame.tail_call(*self._cells(grid, self._values))
                elif (value := _most_constrained(grid, self._values)) is None:
                    trace.write("solved")
                    solution = grid
                else:
                    guess = ["guess", *self._cells(grid, [value])]
                    trace.extend(guess)
                    frame.tail_call(*self._cells(grid, self._values), *guess)
                    solution = self._guess(grid, value)
            frame.answer("Answer:", *self._cells(solution, self._values))
        return solution

    def _guess(self, grid: Grid, value: int) -> Grid | None:
        """Tries the value's leftmost house, and rules that house out if it fails."""
        guessed = grid.copy()
        guessed[value] &= -grid[value]
        rest = grid[value] ^ guessed[value]
        solution = self._settle(guessed, [value])
        if solution is None:
            grid[value] = rest
            self._trace.extend(self._cells(grid, [value]))
        return solution

    def _use_clues(self, grid: Grid) -> bool:
        """Narrows the grid by each clue. False at a contradiction."""
        clues, names, write = self._puzzle.clues, self._names, self._trace.extend
        # Counting down, a model knows the last clue by its label alone.
        for number in range(len(clues), 0, -1):
            relation, a, b = clues[number - 1]
            for_a, for_b = supports(relation, self._houses)
            write((f"#{number}", names[a], SETS[grid[a]], relation))
            if relation in PLACING:
                write((SETS[1 << b],))
                narrowed = {a: grid[a] & for_a[1 << b]}
            else:
                write((names[b], SETS[grid[b]]))
                narrowed = {a: grid[a] & for_a[grid[b]], b: grid[b] & for_b[grid[a]]}
            if not narrowed[a]:
                write(("fail",))
                return False
            if not self._narrow(grid, narrowed):
                write(("keep",))
        return True

    def _use_categories(self, grid: Grid) -> bool:
        """Takes each decided value's house from its category's others. False at a contradiction."""
        write = self._trace.extend
        for first in self._values[:: self._houses]:
            values = range(first, first + self._houses)
            undecided = [value for value in values if grid[value].bit_count() > 1]
            taken = sum({grid[value] for value in values if value not in undecided})
            write((*self._cells(grid, values), "taken", SETS[taken]))
            narrowed = {v: grid[v] & ~taken if v in undecided else grid[v] for v in values}
            if taken.bit_count() + len(undecided) < self._houses or not all(narrowed.values()):
                write(("fail",))
                return False
            if not self._narrow(grid, narrowed):
                value = _most_constrained(grid, values)
                write(("done",) if value is None else ("open", *self._cells(grid, [value])))
        return True

    def _narrow(self, grid: Grid, narrowed: dict[int, int]) -> bool:
        """Writes the values' new houses, unless all are as they were."""
        if all(grid[value] == houses for value, houses in narrowed.items()):
            return False
        for value, houses in narrowed.items():
            grid[value] = houses
        self._trace.extend(("=>", *self._cells(grid, narrowed)))
        return True

    def _cells(self, grid: Grid, values: Iterable[int]) -> list[str]:
        return [token for value in values for token in (self._names[value], SETS[grid[value]])]


def _most_constrained(grid: Grid, values: range) -> int | None:
    """The last of the undecided values with the fewest houses."""
    undecided = [value for value in reversed(values) if grid[value].bit_count() > 1]
    return min(undecided, key=lambda value: grid[value].bit_count(), default=None)
