"""Planning: `blocksworld_pencil`, `blocksworld_cot` and `blocksworld_direct`."""

_SHARED = {"task.name": "blocksworld", "task.size": "2-15", "eval.skip_verified": True}
_SHARED |= {"data.row": 4096, "train.curriculum": 0.15, "model.rope_base": 1e6}
_SHARED |= {"train.stress": "ok taken twice cycle"}

SETTINGS = {
    "small": _SHARED | {"model.width": 96, "model.layers": 4, "data.batch": 1, "train.steps": 4000},
    "paper": _SHARED,
    "cot": {"task.size": "2-12"},  # The context holds no longer trace.
}
