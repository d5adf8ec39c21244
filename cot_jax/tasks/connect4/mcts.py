"""The teacher: Monte Carlo tree search, with the tree's table in the context.

`^9 col5 n7 v3 w4` says that from node 9, column 5 leads to the node which simulation 7 made, with 3
visits and 4 points. A win is 2 points for the player who moved there, and a draw 1. Simulations
count down. Each is a call that leaves the new counts of its path, so a node's latest entry holds.
"""

import dataclasses

from cot_jax.pencil.trace import Trace
from cot_jax.tasks.connect4.board import NAMES, Board
from cot_jax.tasks.connect4.lines import listings, open_token

WORDS = "new yes no xwins owins draw last play +0 +1 +2"
RANKS = ("worse", "best")
DIE = (0, 7, 5, 2, 10, 3, 9, 4, 11, 1, 6, 8)
"""The rolls of a playout, in a ring. The simulation's number says where in it to start."""


@dataclasses.dataclass
class _Node:
    number: int
    parent: int = 0
    column: int = 0
    visits: int = 0
    points: int = 0
    children: "dict[int, _Node]" = dataclasses.field(default_factory=dict)

    def counts(self) -> tuple[str, ...]:
        return f"n{self.number}", f"v{self.visits}", f"w{self.points}"

    def entry(self) -> tuple[str, ...]:
        return f"^{self.parent}", f"col{self.column}", *self.counts()


def _bound(node: _Node) -> int:
    """An upper confidence bound. It leaves out the parent's visits, which change it little."""
    return round(10 * node.points / node.visits + 20 / node.visits**0.5)


class Search:
    """Chooses a move in one position."""

    def __init__(self, board: Board, trace: Trace) -> None:
        self._start, self._trace, self._lists = board, trace, listings(board)
        self._root = _Node(0)
        self._board, self._stones = board, set[str]()  # In the simulation under way.

    def choose(self, simulations: int) -> int:
        """The move with the most visits."""
        with self._trace.call() as frame:
            for number in range(simulations, 0, -1):
                self._simulate(number)
            self._board = self._start
            self._trace.extend(("last", open_token(self._start.columns())))
            best = self._select(self._root, 1, 0)
            frame.answer("play", f"col{best.column}")
        return best.column

    def _simulate(self, number: int) -> None:
        self._board, self._stones = self._start, set()
        with self._trace.call() as frame:
            self._trace.extend((f"sim{number}", open_token(self._start.columns())))
            path, result = [self._root], ""
            while not result and path[-1].number != number:
                path.append(self._select(path[-1], len(path), number))
                result = self._play(path[-1].column)
            place = number
            while not result:
                roll, columns = DIE[place % len(DIE)], self._board.columns()
                self._trace.extend((f"roll{roll}", f"col{columns[roll % len(columns)]}"))
                result, place = self._play(columns[roll % len(columns)]), place + 1
            self._back_up(path[1:], result)
            news = (x.entry() if x.number == number else x.counts() for x in path[1:])
            frame.answer(*(token for entry in news for token in entry), f"sim{number}")

    def _select(self, node: _Node, depth: int, number: int) -> _Node:
        """The first move that is untried, as a new node, or else the child with the best bound.

        After the last simulation, `number` is 0, and it is the child with the most visits.
        """
        with self._trace.call() as frame:
            chosen, highest = node, -1
            for column in self._board.columns():
                self._trace.extend((f"^{node.number}", f"col{column}"))
                if not (child := node.children.get(column)):
                    self._trace.extend(("new",))
                    if number:
                        chosen = node.children[column] = _Node(number, node.number, column)
                    break
                score = _bound(child) if number else child.visits
                self._trace.extend((*child.counts(), f"s{score}", RANKS[score > highest]))
                if score > highest:
                    chosen, highest = child, score
            frame.answer(f"depth{depth}", f"n{chosen.number}", f"col{chosen.column}")
        return chosen

    def _play(self, column: int) -> str:
        """Drops a stone. Writes the game's result, which it gives, or else the open columns."""
        player = "xo"[len(self._stones) % 2]
        stone = player + (cell := NAMES[self._board.free(column)])
        self._trace.extend((cell, stone, f"if-{stone}"))
        self._board = self._board.after(column)
        self._stones.add(stone)
        columns = self._board.columns()
        result = f"{player}wins" if self._makes_four(stone) else "" if columns else "draw"
        self._trace.extend((result or open_token(columns),))
        return result

    def _makes_four(self, stone: str) -> bool:
        first_label, rests = self._lists[stone]
        for label, rest in enumerate(rests, first_label):
            self._trace.extend((f"#{label}",))
            if all(map(self._is_there, rest)):
                return True
        self._trace.extend((f"#{first_label + len(rests)}",))
        return False

    def _is_there(self, stone: str) -> bool:
        self._trace.extend((stone, "yes" if stone in self._stones else "no"))
        return stone in self._stones

    def _back_up(self, path: list[_Node], result: str) -> None:
        for depth, node in enumerate(path, 1):
            points = 1 if result == "draw" else 2 * (result[0] == "ox"[depth % 2])
            self._trace.extend((f"up{depth}", *node.counts(), f"+{points}"))
            node.visits, node.points = node.visits + 1, node.points + points
