"""The prompt: what is left of the game's rules in a position. It looks at no move ahead.

`x` is the player to move. For each player and empty cell, it lists the lines of four that a stone
there could still be part of, by their other empty cells.
"""

from collections.abc import Iterator
from typing import NamedTuple

from cot_jax.tasks.connect4.board import LINES, NAMES, Board


class Listing(NamedTuple):
    """The lines through one cell. The label after their last closes the list."""

    first_label: int
    rests: list[list[str]]  # The stones that each line still needs.


def listings(board: Board) -> dict[str, Listing]:
    """By stone, such as `xc5`. A line that needs all that another does is left out."""
    found, label = {}, 1
    for player, own, other in (("x", *board), ("o", *board[::-1])):
        needs = sorted({line & ~own for line in LINES if not line & other})
        needs = [x for x in needs if not any(y != x and x & y == y for y in needs)]
        stones = [[player + name for bit, name in NAMES.items() if bit & x] for x in needs]
        for stone in (player + name for bit, name in NAMES.items() if not bit & (own | other)):
            rests = [[x for x in line if x != stone] for line in stones if stone in line]
            found[stone] = Listing(label, rests)
            label += len(rests) + 1
    return found


def open_token(columns: list[int]) -> str:
    """One token for the columns that are not full."""
    return "open" + "".join(map(str, columns))


def spell(board: Board, simulations: int) -> Iterator[str]:
    """The prompt."""
    for stone, (first_label, rests) in listings(board).items():
        yield f"if-{stone}"
        for label, rest in enumerate([*rests, []], first_label):
            yield from (f"#{label}", *rest)
    for column in board.columns():  # Its highest stone.
        free = NAMES[board.free(column)]
        yield f"{free[0]}{int(free[1:]) - 1}"
    yield from (open_token(board.columns()), f"sim{simulations}")
