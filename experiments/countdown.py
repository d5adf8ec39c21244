"""Search with backtracking: `countdown_pencil`, `countdown_cot` and `countdown_direct`."""

_SHARED = {"task.name": "countdown", "task.size": "3-5", "data.row": 4096}
_SHARED |= {"task.options": "hasty=0.9", "data.nodes_per_trace": 500, "train.curriculum": 0.15}

SETTINGS = {
    "small": _SHARED | {"model.width": 128, "data.batch": 1, "train.steps": 7000},
    "paper": _SHARED,
    "cot": {"task.size": "3"},  # The context holds no longer search.
}
