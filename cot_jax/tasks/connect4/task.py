"""Connect Four endgames as a task. A move is right if it keeps the position's value."""

import itertools
import random
from collections.abc import Iterator
from typing import NamedTuple

from cot_jax.config.schema import TaskConfig
from cot_jax.errors import InputError
from cot_jax.pencil.trace import Trace
from cot_jax.tasks.connect4 import lines
from cot_jax.tasks.connect4.board import (
    COLUMNS,
    MAX_EMPTY,
    NAMES,
    ROWS,
    Board,
    best_moves,
    cell,
    read_board,
)
from cot_jax.tasks.connect4.mcts import DIE, RANKS, WORDS, Search
from cot_jax.tasks.options import Option, Share
from cot_jax.tasks.task import Task, counts

_MOST_SIMULATIONS, _LABELS = 64, 200
_CAREFUL = 0.85  # The share of games in which nobody allows a win at once, if it can be helped.


class Position(NamedTuple):
    """A board, and how long to think about it."""

    board: Board
    simulations: int


class Connect4(Task[Position, int]):
    """The size is the number of empty cells."""

    is_teacher_exact = False
    simulations = Option(48, "Simulations for a move.", least=1, most=_MOST_SIMULATIONS)
    fewer = Share("The share of positions that get a random number of simulations up to that.")
    decisive = Share("The share of positions that must have a wrong move, from 4 empty cells on.")

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        self._counts = counts(self, 1, MAX_EMPTY)

    def sample(self, rng: random.Random, size: int) -> Position:
        is_decisive = size >= 4 and rng.random() < self.decisive
        boards = (_endgame(rng, size) for _ in itertools.count())
        board = next(x for x in boards if not is_decisive or best_moves(x) != x.columns())
        if rng.random() < self.fewer:  # Small numbers are likelier, as their traces are short.
            return Position(board, int((self.simulations + 1) ** rng.random() ** 0.6))
        return Position(board, self.simulations)

    def prompt(self, problem: Position) -> str:
        return " ".join(lines.spell(*problem))

    def solve(self, problem: Position, trace: Trace) -> int:
        return Search(problem.board, trace).choose(problem.simulations)

    def read_answer(self, problem: Position, tokens: list[str]) -> int | None:
        return {f"play col{column}": column for column in COLUMNS}.get(" ".join(tokens))

    def accepts_answer(self, problem: Position, answer: int) -> bool:
        return answer in best_moves(problem.board)

    def most_tokens(self, problem: Position) -> int:
        return 50 * problem.simulations * (problem.board.empty() + 2)

    def parse(self, text: str) -> Position:
        if text.lstrip().startswith("if-"):
            raise InputError("a prompt does not tell the whole board; give the columns played")
        return Position(read_board(text), self.simulations)

    def vocabulary(self) -> Iterator[str]:
        yield from WORDS.split()
        yield from (f"roll{roll}" for roll in DIE)
        yield from (f"col{column}" for column in COLUMNS)
        for count in COLUMNS:
            yield from (lines.open_token(list(x)) for x in itertools.combinations(COLUMNS, count))
        for name in NAMES.values():
            yield from (name, f"{name[0]}0", f"x{name}", f"o{name}", f"if-x{name}", f"if-o{name}")
        for kinds, last in (
            ("sim n v ^ s", _MOST_SIMULATIONS),
            ("w", 2 * _MOST_SIMULATIONS),
            ("depth up", max(self._counts)),
            ("#", _LABELS),
        ):
            yield from (f"{kind}{k}" for kind in kinds.split() for k in range(last + 1))
        yield from RANKS

    def canonical(self, problem: Position) -> str:
        return str(tuple(problem.board))

    def size_of(self, problem: Position) -> int:
        return problem.board.empty()

    def describe(self, problem: Position, answer: int) -> str:
        return f"Play column {answer}."

    def describe_problem(self, problem: Position) -> str:
        def stone(bit: int) -> str:
            return "x" if problem.board.mine & bit else "o" if problem.board.theirs & bit else "."

        rows = [[*(stone(cell(c, r)) for c in COLUMNS), f" {r}"] for r in range(ROWS, 0, -1)]
        rows += [[NAMES[cell(c, 1)][0] for c in COLUMNS], [*map(str, COLUMNS)]]
        return "\n".join(["x is to move.", *map(" ".join, rows)])

    def _unlearnt(self, problem: Position) -> str:
        most, empty = max(self._counts), problem.board.empty()
        return f"this model knows up to {most} empty cells, not {empty}" if empty > most else ""


def _endgame(rng: random.Random, empty: int) -> Board:
    """A random game, played again until nobody has won before there are so many empty cells."""
    is_careful, board = rng.random() < _CAREFUL, Board()
    while board.empty() > empty:
        columns = board.columns()
        rng.shuffle(columns)
        moves = (board.after(column) for column in columns if not board.wins(column))
        safe = (x for x in moves if not (is_careful and any(map(x.wins, x.columns()))))
        board = next(safe, Board())
    return board
