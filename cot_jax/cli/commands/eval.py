"""Scores a model by real decoding, on unseen problems or on a file of them.

usage: cot-jax eval --model=NAME_OR_WORKDIR [--task.size=N] [--problems=F.jsonl] [--results=F.jsonl]
"""

from typing import TYPE_CHECKING, Any

from cot_jax.cli import problems
from cot_jax.cli.options import Options, say

if TYPE_CHECKING:
    from cot_jax.evaluation.attempt import Attempt


def declare(options: Options) -> None:
    problems.declare_model(options)
    options.add_settings(("task.size", "task.mix", "task.traces"))
    options.add_settings(("eval.count", "eval.samples", "eval.skip"))
    options.add("problems", str, "A JSONL file with a `problem`, or a prompt in `text`, a line.")
    options.add("results", str, "Write a line for each attempt to this JSONL file.")
    options.add("json", bool, "Print JSON alone.")


def run(options: Options) -> int:
    options.no_arguments()
    options.require("model", "qbf")

    from cot_jax.api.inference import scored
    from cot_jax.config import stored
    from cot_jax.reports.tables import score_table

    model, lines = problems.chosen_model(options), dict[tuple[int, int], str]()
    inputs = options["problems"], options["task.traces"], model.export.config.task.traces
    results = options["results"] and problems.new_file("results", options["results"], *inputs)

    def keep(attempt: "Attempt") -> None:
        if results:
            lines[attempt.index, attempt.sample] = stored.json_line(_result(attempt)) + "\n"

    scores = scored(model, options.settings(), options["problems"], keep)
    if results:
        stored.write_whole(results, "".join(lines[place] for place in sorted(lines)).encode())
    if options["json"]:
        problems.print_json(scores)
    else:
        say(score_table(scores))
    return 0


def _result(attempt: "Attempt") -> dict[str, Any]:
    return {
        "index": attempt.index,
        **({} if attempt.id is None else {"id": attempt.id}),
        "sample": attempt.sample,
        "answer": attempt.answer,
        **problems.assignment_field(attempt),
        "correct": bool(attempt.correct),
        "status": attempt.status,
        "tokens": attempt.tokens,
        "max_context": attempt.max_context,
        "log_prob": attempt.log_prob,
    }
