"""Right moves and context against simulations, where Connect Four's choice matters.

usage: python experiments/mcts_figure.py POSITIONS.jsonl OUT pencil=MODEL [cot=MODEL] [direct=MODEL]

Writes OUT.json and OUT.png. What OUT.json holds already is not measured again.
"""

import functools
import json
import statistics
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import cot_jax
from cot_jax.pencil.rule import longest_context
from cot_jax.reports.plots import png
from cot_jax.tasks.connect4.board import best_moves, read_board
from cot_jax.tasks.connect4.task import Connect4, Position
from cot_jax.tasks.example import Example

SIMULATIONS = (2, 4, 8, 16, 32, 48)
_LABELS = {"pencil": "PENCIL", "teacher": "its teacher", "cot": "CoT", "direct": "direct"}

Results = dict[str, dict[str, dict[str, Any]]]  # By writer, then by simulations.


def decisive(path: str) -> list[str]:
    """The positions in a file that have a wrong move."""
    texts = [json.loads(line)["problem"] for line in Path(path).read_text().splitlines()]
    return [text for text in texts if best_moves(board := read_board(text)) != board.columns()]


@functools.cache
def _context() -> int:
    return cot_jax.load_experiment("connect4_cot").config.model.context


def taught(texts: list[str], simulations: int) -> dict[str, Any]:
    """What the teacher scores, and the context that its traces take."""
    task = Connect4(cot_jax.load_experiment("connect4_pencil").config.task)
    solved = [Example.of(task, Position(read_board(x), simulations)).solved() for x in texts]
    boards = [x.problem.board for x in solved]
    unerased = [longest_context(x.prompt, x.trace, False) for x in solved]
    right = [size for x, size in zip(solved, unerased, strict=True) if x.verdict(x.answer)]
    return {
        "accuracy": len(right) / len(solved),
        "flawless_cot": sum(size <= _context() for size in right) / len(solved),
        "random": statistics.fmean(len(best_moves(x)) / len(x.columns()) for x in boards),
        "erased": statistics.fmean(longest_context(x.prompt, x.trace) for x in solved),
        "unerased": statistics.fmean(unerased),
    }


def decoded(source: str, texts: list[str], simulations: int) -> dict[str, Any]:
    """A model's scores, by greedy decoding."""
    settings = {"task.options": f"simulations={simulations}", "eval.skip_verified": True}
    scores = cot_jax.evaluate(cot_jax.load_model(source), settings, texts)
    return {key: value for key, value in scores.items() if key != "by_size"}


def draw(results: Results) -> bytes:
    """The two panels."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    moves, context = figure.subplots(1, 2, sharex=True)

    def series(writer: str, key: str) -> tuple[list[int], list[float]]:
        return list(map(int, results[writer])), [x[key] for x in results[writer].values()]

    for writer in filter(results.__contains__, _LABELS):
        style = "k--" if writer == "teacher" else "o-"
        moves.plot(*series(writer, "accuracy"), style, label=_LABELS[writer])
    moves.plot(*series("teacher", "flawless_cot"), "--", color="C1", label="CoT, if flawless")
    moves.plot(*series("teacher", "random"), ":", color="grey", label="a random move")
    moves.set(title="Share of moves that keep the position's value", ylim=(0, 1))
    context.plot(*series("teacher", "erased"), "o-", label="with erasing")
    context.plot(*series("teacher", "unerased"), "o-", label="without")
    context.axhline(_context(), color="grey", linestyle=":", label="the models' context")
    context.set(title="Longest context of the teacher's trace, on average", ylim=(0, None))
    for axes in (moves, context):
        axes.set(xlabel="simulations", xscale="log")
        axes.set_xticks(SIMULATIONS, map(str, SIMULATIONS))
        axes.minorticks_off()
        axes.legend()
    return png(figure)


def main(positions: str, out: str, *models: str) -> None:
    """Saves after every point."""
    texts, path = decisive(positions), Path(f"{out}.json")
    results: Results = json.loads(path.read_text()) if path.exists() else {}
    for writer, source in (("teacher", ""), *(given.split("=", 1) for given in models)):
        for count in SIMULATIONS:
            if str(count) not in (known := results.setdefault(writer, {})):
                known[str(count)] = (
                    decoded(source, texts, count) if source else taught(texts, count)
                )
                path.write_text(json.dumps(results, indent=1) + "\n")
    Path(f"{out}.png").write_bytes(draw(results))


if __name__ == "__main__":
    cot_jax.tune_process()
    main(*sys.argv[1:])
