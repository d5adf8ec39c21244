"""The Towers of Hanoi: `hanoi_pencil`, `hanoi_cot` and `hanoi_direct`."""

_SHARED = {"task.name": "hanoi", "task.size": "1-30", "eval.count": 140}
_SHARED |= {"model.context": 512, "data.nodes_per_trace": 500, "eval.skip_verified": True}
_UNERASED = {"task.size": "1-8"}  # The context holds no longer plan.

SETTINGS = {
    "small": _SHARED | {"model.heads": 2, "data.row": 1024, "train.steps": 5000},
    "paper": _SHARED | {"train.steps": 2000},
    "cot": _UNERASED,
    "direct": _UNERASED,
}
