"""Can the markers alone teach a model to erase, if it already writes the steps?

usage: python experiments/markers.py own DIR > experiments/results/markers_own.json
       python experiments/markers.py smollm DIR > experiments/results/markers_smollm.json

A model first learns arithmetic's traces with the markers left out. From there, the markers' rows
train alone, and a control trains more of the model on the same tokens. Every run resumes.
"""

import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import optax

import cot_jax
from cot_jax import Parts, WeightedTrace

Results = dict[str, dict[str, Any]]

_MARKERS = ("[CALL]", "[SEP]", "[RETURN]")  # A small model's tokens 0, 1 and 2.
_OWN = {"task.size": "1-3", "model.context": 384, "data.row": 1024, "data.batch": 2}


def unmarked(traces: Iterator[WeightedTrace], _: random.Random) -> Iterator[WeightedTrace]:
    """The same steps as plain chain-of-thought."""
    for taught in traces:
        yield taught._replace(trace=[word for word in taught.trace if word not in _MARKERS])


def markers_alone(schedule: optax.Schedule, labels: dict[str, str]) -> optax.GradientTransformation:
    """Adam on the markers' embeddings and readouts. Nothing else moves."""

    def masked(gradients: Any, _: Any) -> dict[str, Any]:
        zeros = {name: jnp.zeros_like(gradient) for name, gradient in gradients.items()}
        rows = slice(len(_MARKERS))
        tables = (name for name, label in labels.items() if label == "embedding")
        return zeros | {name: zeros[name].at[rows].set(gradients[name][rows]) for name in tables}

    return optax.chain(optax.stateless(masked), optax.adam(schedule, b2=0.99))


def _run(name: str, settings: dict[str, Any], folder: Path, **parts: Any) -> dict[str, Any]:
    experiment = cot_jax.load_experiment(name, settings, scale="small", parts=Parts(**parts))
    scores = cot_jax.train(experiment, folder).scores
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    curve = [
        {key: line[key] for key in ("step", "tokens", "loss")} for line in map(json.loads, lines)
    ]
    settings = {key: value for key, value in settings.items() if not isinstance(value, Path)}
    return {"settings": settings, "scores": scores, "curve": curve}


def own(top: Path) -> Results:
    """A small model of ours. Its readout is untied, so a marker has two rows."""
    shared = _OWN | {"eval.count": 300, "train.log_every": 100}
    first = shared | {"model.tied": False, "model.width": 96, "train.steps": 1200}
    results = {"steps": _run("arithmetic_cot", first, top / "steps", source=unmarked)}
    then = shared | {"train.init_from": top / "steps", "train.steps": 600}
    for rate in (0.03, 0.3):
        name, settings = f"markers at {rate}", then | {"train.learning_rate": rate}
        results[name] = _run("arithmetic_pencil", settings, top / name, optimizer=markers_alone)
    return results | {"full": _run("arithmetic_pencil", then, top / "full")}


def smollm(top: Path) -> Results:
    """SmolLM2-135M, in which a marker's embedding and readout are one row."""
    first = {"mode": "cot", "train.steps": 220, "train.marker_rate": 0.0}
    results = {"steps": _run("smollm_arithmetic", first, top / "steps", source=unmarked)}
    if not (folder := top / "exported").exists():
        cot_jax.export(top / "steps", folder)
    for tune in ("markers", "lora"):
        then = {"model.pretrained": folder, "train.tune": tune, "train.marker_rate": 0.03}
        results[tune] = _run("smollm_arithmetic", then, top / tune)
    return results


if __name__ == "__main__":
    cot_jax.tune_process()
    model, top = sys.argv[1:]
    print(json.dumps({"own": own, "smollm": smollm}[model](Path(top)), indent=1))
