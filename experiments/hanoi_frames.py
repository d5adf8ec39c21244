"""Counts a Hanoi model's wrong tokens on sampled frames of plans that are too long to decode.

usage: python experiments/hanoi_frames.py MODEL DISKS PROBLEMS
"""

import itertools
import random
import sys

import cot_jax
from cot_jax.api.inference import configured
from cot_jax.evaluation.forcing import force
from cot_jax.pencil.frames import thin
from cot_jax.pencil.lazy import Sketch
from cot_jax.sharding.devices import local_devices
from cot_jax.tasks.registry import make_task
from cot_jax.tasks.splits import problems

_NODES = 4000  # Of each plan.


def main(source: str, disks: str, count: str) -> None:
    """Prints how many targets of held-out problems are not the model's likeliest token."""
    model, config = configured(cot_jax.load_model(source), {"task.size": disks})
    vocabulary, rng, trees = model.export.vocabulary, random.Random(0), []
    for problem in itertools.islice(problems(make_task(config), "eval", 0), int(count)):
        trace = problem.sketched(_NODES, rng).trace
        tree = cot_jax.build_tree(
            vocabulary.encode_prompt(problem.prompt), vocabulary.encode(trace)
        )
        trees.append(thin(tree, _NODES, rng, trace.skipped if isinstance(trace, Sketch) else ()))
    forced = force(model.predictor(config), trees, local_devices(config.mesh))
    targets, right = sum(len(x.likeliest) for x in forced), sum(x.likeliest.sum() for x in forced)
    print(f"{targets - right:,} wrong tokens of {targets:,}")


if __name__ == "__main__":
    cot_jax.tune_process()
    main(*sys.argv[1:])
