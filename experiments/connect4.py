"""Tree search: `connect4_pencil`, `connect4_cot` and `connect4_direct`."""

_SHARED = {"task.name": "connect4", "task.size": "1-14", "data.row": 4096, "train.curriculum": 0.15}
_SHARED |= {"task.options": "fewer=1", "model.conv": 7, "model.rope_base": 1e6}

SETTINGS = {
    "small": _SHARED
    | {"model.width": 96, "model.heads": 3, "model.layers": 4}
    | {"data.batch": 1, "train.steps": 9000},
    "paper": _SHARED,
}
