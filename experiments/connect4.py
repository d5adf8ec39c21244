"""Tree search: `connect4_pencil`, `connect4_cot` and `connect4_direct`."""

_SHARED = {"task.name": "connect4", "task.size": "1-14", "task.options": "other_counts=0.7"}
_SHARED |= {"model.conv": 7, "data.row": 4096, "data.nodes_per_trace": 2000}
_SHARED |= {"train.curriculum": 0.15}

SETTINGS = {
    "small": _SHARED | {"model.width": 96, "model.layers": 4, "data.batch": 1, "train.steps": 9000},
    "paper": _SHARED,
}
