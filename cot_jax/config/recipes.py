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
