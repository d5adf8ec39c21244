"""`countdown_rl`: the bundled model learns which branches to skip when tokens are short."""

_SHARED = {"task.name": "countdown", "task.size": "4", "task.options": "hasty=0.9", "rl.group": 8}
_SHARED |= {"train.init_from": "countdown", "model.context": 256}
_SHARED |= {"eval.budget": 360, "eval.count": 1000}

SETTINGS = {
    "small": _SHARED | {"data.batch": 1, "data.row": 2048, "train.steps": 100},
    "paper": _SHARED | {"train.learning_rate": 3e-4},
}
