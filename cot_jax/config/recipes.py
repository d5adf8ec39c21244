"""The model and optimiser of each scale. An experiment adds its task and changes what it needs."""

from typing import Any

RECIPES: dict[str, dict[str, Any]] = {
    # What learns fastest on a CPU. The convolution and Muon matter most.
    "small": {
        "model.layers": 3,
        "model.width": 64,
        "model.heads": 4,
        "model.activation": "relu2",
        "model.norm": "rms",
        "model.qk_norm": True,
        "model.conv": 3,
        "data.batch": 2,
        "train.steps": 5000,
        "train.optimizer": "muon",
        "train.learning_rate": 0.007,
        "train.warmup": 30,
        "train.decay": 0.6,
        "train.final_rate": 0.0,
        "train.weight_decay": 0.0,
        "checkpoint.every": 500,
    },
    # The schema's defaults are the paper's.
    "paper": {"data.row": 4096, "data.workers": 8, "train.remat": True},
}

TEACHER_ONLY = {
    "data.nodes_per_trace": 0,
    "data.variants": 1,
    "train.tokens": 0,
    "train.curriculum": 0.0,
    "train.stress": "",
}
"""The settings that shape a teacher's data, each with the value that turns it off."""


def tuning_recipe(scale: str, tune: str) -> dict[str, Any]:
    """What stands in for a scale's recipe when a run starts from a pretrained model."""
    shared = {
        "train.learning_rate": 2e-4 if tune == "full" else 1e-3,
        "train.warmup": 10,
        "train.final_rate": 0.0,
        "train.weight_decay": 0.0,
    }
    if scale == "small":
        brief = {"train.steps": 120, "train.log_every": 5, "checkpoint.every": 40, "eval.count": 60}
        return shared | brief | {"data.batch": 1}
    return shared | {"train.steps": 1000, "train.remat": True, "checkpoint.every": 250}


def policy_recipe(scale: str) -> dict[str, Any]:
    """What replaces a supervised experiment's settings when it is given --rl.group."""
    shared = TEACHER_ONLY | {
        "data.row": 0,
        "train.steps": 200,
        "train.learning_rate": 3e-4 if scale == "small" else 3e-5,
        "train.muon_rate": 3e-4,
        "train.marker_rate": 3e-4,
        "train.warmup": 5,
        "train.decay": 0.5,
        "train.weight_decay": 0.0,
        "train.log_every": 5,
        "checkpoint.every": 20,
    }
    return shared if scale == "small" else shared | {"rl.problems": 128}
