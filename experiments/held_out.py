"""Keeps the lines of a file of problems that fall into the evaluation split.

usage: python experiments/held_out.py TASK PROBLEMS.jsonl > HELD_OUT.jsonl

Where a task has few problems, its sampler meets public ones by chance. It never trains on these.
"""

import json
import sys
from pathlib import Path

import cot_jax
from cot_jax.tasks.splits import split_of


def held_out(name: str, path: str) -> list[str]:
    """The lines, as they are."""
    task = cot_jax.load_experiment(f"{name}_pencil").task
    lines = filter(str.strip, Path(path).read_text(encoding="utf-8-sig").splitlines())
    return [x for x in lines if split_of(task, task.parse(json.loads(x)["problem"])) == "eval"]


if __name__ == "__main__":
    print(*held_out(*sys.argv[1:]), sep="\n")
