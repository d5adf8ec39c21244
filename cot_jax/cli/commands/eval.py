"""Scores a model by real decoding, on unseen problems or on a file of them.

usage: cot-jax eval --model=NAME_OR_WORKDIR [--task.size=N] [--problems=FILE.jsonl]
"""

from cot_jax.cli import problems
from cot_jax.cli.options import Options


def declare(options: Options) -> None:
    problems.declare_model(options)
    options.add_settings(("task.size", "task.mix", "task.traces", "eval.count", "eval.skip"))
    options.add("problems", str, "A JSONL file whose lines have a prompt in `text`.")
    options.add("json", bool, "Print JSON alone.")


def run(options: Options) -> int:
    options.no_arguments()
    folder = options.require("model", "qbf")

    from cot_jax.jobs.inference import evaluate, load_model
    from cot_jax.reports.tables import score_table

    scores = evaluate(load_model(folder, options["exp"]), options.settings(), options["problems"])
    if options["json"]:
        problems.print_json(scores)
    else:
        print(score_table(scores))
    return 0
