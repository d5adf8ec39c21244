"""`countdown_rl`: the bundled model learns which branches to skip when tokens are short."""

_SHARED = {"task.name": "countdown", "task.size": "4", "task.options": "hasty=0.9", "rl.group": 8}
_SHARED |= {"train.init_from": "countdown", "model.context": 256}
_SHARED |= {"eval.budget": 400, "eval.count": 1000}
# Adam moves the embeddings of the tokens for skipping. A faster Muon spoils the arithmetic.
_RATES = {"train.learning_rate": 2e-3, "train.muon_rate": 5e-4, "train.decay": 0.3}

SETTINGS = {
    "small": _SHARED | _RATES | {"data.batch": 1, "data.row": 2048, "train.steps": 60},
    "paper": _SHARED | {"train.learning_rate": 3e-4},
}
