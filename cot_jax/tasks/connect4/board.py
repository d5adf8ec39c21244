"""The game: positions as bit sets, how one is read, and its exact value."""

import functools
import re
from typing import NamedTuple

from cot_jax.errors import InputError, excerpt

COLUMNS, ROWS = range(1, 8), 6
CELLS = len(COLUMNS) * ROWS
MAX_EMPTY = 16  # The exact value takes a search.

_HEIGHT = ROWS + 1  # A spare bit keeps columns apart.
_DIRECTIONS = (1, _HEIGHT - 1, _HEIGHT, _HEIGHT + 1)


def cell(column: int, row: int) -> int:
    """Its bit. Both count from 1, and rows from the bottom."""
    return 1 << (column - 1) * _HEIGHT + row - 1


NAMES = {cell(c, r): f"{'abcdefg'[c - 1]}{r}" for c in COLUMNS for r in range(1, ROWS + 1)}
_ALL = sum(NAMES)
_BOTTOM = {column: cell(column, 1) for column in COLUMNS}
_WHOLE = {column: bottom * (2**ROWS - 1) for column, bottom in _BOTTOM.items()}
_FOURS = (sum(first << k * step for k in range(4)) for first in NAMES for step in _DIRECTIONS)
LINES = [line for line in _FOURS if line & _ALL == line]


class Board(NamedTuple):
    """The stones of the player to move, and the other's."""

    mine: int = 0
    theirs: int = 0

    def free(self, column: int) -> int:
        """The cell that a stone would fall to, or 0 if the column is full."""
        return ((self.mine | self.theirs) + _BOTTOM[column]) & _WHOLE[column]

    def columns(self) -> list[int]:
        """Those that are not full."""
        return [column for column in COLUMNS if self.free(column)]

    def empty(self) -> int:
        """The number of empty cells."""
        return CELLS - (self.mine | self.theirs).bit_count()

    def wins(self, column: int) -> bool:
        """Whether a move makes four in a row."""
        stones = self.mine | self.free(column)
        for step in _DIRECTIONS:
            twos = stones & stones >> step
            if twos & twos >> 2 * step:
                return True
        return False

    def after(self, column: int) -> "Board":
        return Board(self.theirs, self.mine | self.free(column))


@functools.lru_cache(1 << 16)
def value(board: Board) -> int:
    """With best play: 1 if the player to move wins, 0 for a draw, and -1 for a loss."""
    columns = board.columns()
    if any(map(board.wins, columns)):
        return 1
    best = -1 if columns else 0
    for column in columns:
        if (best := max(best, -value(board.after(column)))) == 1:
            break
    return best


def best_moves(board: Board) -> list[int]:
    """The columns that keep the position's value."""
    return [c for c in board.columns() if board.wins(c) or -value(board.after(c)) == value(board)]


def read_board(text: str) -> Board:
    """The position after the columns played, which may have spaces or commas between."""
    if scored := re.fullmatch(r"\s*[1-7]{3,}[\s,]+(-?[0-9]{1,2})\s*", text):
        raise InputError(f"the last {scored[1]} may be a score or a move; leave it out, or join it")
    played, board = re.sub(r"[\s,]", "", text).strip("\"'“”‘’"), Board()
    if stray := re.search("[^1-7]", played):
        found = f"{stray[0]!r} in {excerpt(text.strip(), 50)!r}"
        raise InputError(f"expected the columns played, as digits from 1 to 7; found {found}")
    for number, column in enumerate(map(int, played), 1):
        if not board.free(column):
            raise InputError(f"move {number} is in column {column}, which is full")
        if board.wins(column):
            raise InputError(f"move {number} makes four in a row, so the game is over")
        board = board.after(column)
    if not 0 < board.empty() <= MAX_EMPTY:
        wanted = f"an endgame has 1 to {MAX_EMPTY} empty cells"
        raise InputError(f"{wanted}, and this position has {board.empty()}")
    return board
