"""Scores the untouched model with a few-shot prompt, and sets it beside the three tuned ones.

usage: cot-jax train --sweep=smollm_tuning --workdir=DIR
       python experiments/smollm_table.py DIR > experiments/results/smollm_arithmetic.json

The table of docs/pretrained.md goes to stderr.
"""

import itertools
import json
import re
import statistics
import sys
from typing import Any

from cot_jax.api.experiments import find_experiment
from cot_jax.config import stored
from cot_jax.decoding.decoder import Request
from cot_jax.evaluation.attempt import judge
from cot_jax.evaluation.evaluate import unseen
from cot_jax.evaluation.metrics import Scoreboard
from cot_jax.evaluation.model import decoder_for
from cot_jax.models.blueprint import Blueprint, Predictor, size_of
from cot_jax.models.pretrained.source import read_vocabulary
from cot_jax.pencil.mode import Mode
from cot_jax.pencil.text import joined
from cot_jax.pencil.vocabulary import Markers
from cot_jax.sharding.devices import local_devices, training_mesh, tune_process
from cot_jax.tasks.splits import examples
from cot_jax.training.experiment import Experiment
from cot_jax.training.workdir import Workdir

SHOTS = 3
_NO_TOKEN = -1


def few_shot(experiment: Experiment) -> dict[str, Any]:
    """The model reads and writes the markers as ordinary text, so nothing is erased."""
    config, task = experiment.config, experiment.task
    vocabulary = read_vocabulary(config.model.pretrained)
    solved = itertools.islice(examples(task, "train", config.seed), SHOTS)
    shots = "".join(f"{joined(e.prompt)}\n{joined(e.trace)}\n" for e in solved)
    problems = [example.solved() for example in unseen(task, config)]
    prompts = [
        [vocabulary.start, *vocabulary.tokenise(f"{shots}{joined(e.prompt)}\n")] for e in problems
    ]
    budgets = [2 * len(vocabulary.tokenise(joined(e.trace))) + 256 for e in problems]
    context = max(map(len, prompts)) + max(budgets)
    config = config.replace({"mode": "cot", "model.context": context, "experimental.chunk": 8})

    trainer = experiment.with_defaults({"train.tune": "markers"}).trainer(training_mesh(config))
    weights, rows = trainer.frozen(), vocabulary.markers.call  # The markers' rows come last.
    weights["embed.embedding"] = weights["embed.embedding"][:rows]
    network = Predictor(Blueprint(config.model, rows, trainer.blueprint.backend), weights)
    markers = Markers(_NO_TOKEN, _NO_TOKEN, _NO_TOKEN, end=prompts[0][-1])
    decoder = decoder_for(config, markers, local_devices(config.mesh), len(problems))
    requests = map(Request, itertools.count(), prompts, budgets)
    board, lengths, contexts = Scoreboard(), [], []
    for number, status, ids, _, longest, *_ in decoder.decode(network, requests):
        words = re.findall(r"\[[A-Z]+\]|[^\s\[]+", joined(vocabulary.decode(ids)))
        board.add(judge(problems[number], Mode.COT, status, words, longest, index=number))
        lengths.append(len(ids))
        contexts.append(longest)
    # It is judged on words, but its lengths are in its own tokens.
    own = {"tokens": statistics.fmean(lengths), "max_unerased": max(contexts)}
    scores = {name: value for name, value in board.scores().items() if name != "by_size"}
    return {"shots": shots, "scores": scores | own}


def main(folder: str) -> None:
    """Prints the raw results and the table."""
    tune_process()
    results: dict[str, Any] = {"few-shot": {}}
    for tune in ("markers", "lora", "full"):
        run = Workdir(f"{folder}/exp=smollm_arithmetic,train.tune={tune}")
        record = stored.read_json(run.config)
        experiment = find_experiment(record["experiment"], record["scale"], run.settings())
        trainer = experiment.trainer(training_mesh(experiment.config))
        results[tune] = {
            "trained_parameters": size_of(trainer.abstract_state.weights),
            "scores": stored.read_json(run.scores),
            "metrics": run.lines(),
            "config": record["config"],
            "versions": record["versions"],
        }
    results["few-shot"] = {"trained_parameters": 0, **few_shot(experiment)}
    print(json.dumps(results, indent=1))
    for name, result in results.items():
        found = result["scores"]
        low, high = (100 * bound for bound in found["accuracy_interval"])
        cells = (
            name,
            f"{result['trained_parameters']:,}",
            f"{found['well_formed']:.0%}",
            f"{found['accuracy']:.0%} ({low:.0f}-{high:.0f})",
            f"{found['exact_trace']:.0%}",
            f"{found['max_context']:,}",
            f"{found['max_unerased']:,}",
        )
        print("|", " | ".join(cells), "|", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
