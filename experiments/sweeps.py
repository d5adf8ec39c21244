"""Named sweeps: `--sweep=NAME` stands for all the points listed here.

The first five are the paper's comparisons, and end in a table and a figure (docs/results.md).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

Settings = dict[str, Any]


class Sweep(NamedTuple):
    """Some products of axes, and what their points take where the user says nothing."""

    grids: list[list[str]]
    defaults: Callable[[str, dict[str, str]], Settings] = lambda scale, point: {}


def _grid(task: str, modes: str, sizes: range) -> list[str]:
    experiments = ",".join(f"{task}_{mode}" for mode in modes.split())
    return [f"exp={experiments}", f"task.size={','.join(map(str, sizes))}"]


def _equal_terms(scale: str, point: dict[str, str]) -> Settings:
    """The same model, optimiser, context and target tokens for CoT and PENCIL."""
    shared: Settings = {"eval.count": 100, "train.tokens": 2_000_000_000}
    if scale == "small":
        row, context = (4096, 3584) if point["exp"].startswith("sat") else (2048, 2048)
        shared |= {"model.layers": 4, "model.width": 128, "model.context": context}
        shared |= {"data.row": row, "data.batch": 16_384 // row, "data.lanes": 1}
        shared |= {"train.tokens": 30_000_000, "train.log_every": 50}
    if point["exp"].endswith("direct"):
        # A verdict is 3 targets, so as many targets would take thousands of times the problems.
        shared["train.tokens"] = 0
        if scale == "small":
            shared |= {"train.steps": 400, "data.batch": 1, "data.row": 2048}
    return shared


def _whole_traces(scale: str, point: dict[str, str]) -> Settings:
    """A context that holds all but the rarest traces of each size, and scores along the way."""
    size = int(point["task.size"])
    row = 192 << size
    shared = {"model.context": row if point["exp"].endswith("cot") else 2048, "data.row": row}
    shared |= {"eval.count": 100, "eval.every": 100, "train.log_every": 100}
    if scale == "small" and size > 4:  # Long rows: fewer in a step, and scored less often.
        shared |= {"data.batch": 1, "eval.count": 50, "eval.every": 200}
    if scale == "small":
        return shared | {"train.tokens": 500_000 << min(size, 4)}
    return shared | {"train.tokens": 2_000_000_000, "data.batch": 1024 >> size, "eval.every": 500}


def _one_model(task: str, frames: int) -> list[list[str]]:
    """PENCIL on sampled frames, and with the same steps on whole traces in each mode."""
    modes = ",".join(f"{task}_{mode}" for mode in ("pencil", "cot", "direct"))
    return [
        [f"exp={task}_pencil", f"data.nodes_per_trace={frames}", "seed=0,1,2"],
        [f"exp={modes}", "data.nodes_per_trace=0", "seed=0"],
    ]


def _up_to_ten(scale: str, point: dict[str, str]) -> Settings:
    """A hundred scored formulas of each size. SAT gets the model and the nodes that QBF has."""
    own = _DIRECT if scale == "small" and point["exp"].endswith("direct") else {}
    if point["exp"].startswith("qbf"):
        return {"eval.count": 1000} | own
    shared = {"task.size": "3-10", "task.options": "", "eval.count": 800, "model.context": 3584}
    shared |= {"data.variants": 8, "train.curriculum": 0.15, "eval.skip_verified": True}
    if scale == "paper":
        return shared | {"data.row": 8192}
    shared |= {"model.width": 64, "model.heads": 2, "model.rope_base": 1e6}
    return shared | {"data.row": 4096, "data.batch": 1, "train.steps": 4500} | own


_FORMULAS = range(3, 11)
# With few targets in a step, `direct` needs lower rates, and longer with the small sizes.
_DIRECT = {"train.muon_rate": 0.002, "train.learning_rate": 0.002, "train.curriculum": 0.8}
SWEEPS = {
    "table": Sweep([*_one_model("qbf10", 600), *_one_model("sat20", 1200)], _up_to_ten),
    "accuracy": Sweep(
        [
            _grid(task, "direct cot pencil", sizes)
            for task, sizes in (("sat", _FORMULAS), ("qbf", _FORMULAS), ("einstein", range(3, 6)))
        ],
        _equal_terms,
    ),
    "time_budget": Sweep([_grid(t, "cot pencil", _FORMULAS) for t in ("sat", "qbf")], _equal_terms),
    "convergence": Sweep([_grid("qbf", "cot pencil", range(3, 7))], _whole_traces),
    "context": Sweep(
        [
            _grid("sat", "pencil", _FORMULAS),
            _grid("qbf", "pencil", _FORMULAS),
            _grid("einstein", "pencil", range(3, 6)),
            _grid("arithmetic", "pencil", range(2, 21, 2)),
            _grid("knapsack", "pencil", range(2, 21, 2)),
        ],
        lambda scale, point: {"eval.count": 100},
    ),
    "qbf_modes": Sweep([_grid("qbf", "direct cot pencil", range(3, 5))]),
    "smollm_tuning": Sweep([["exp=smollm_arithmetic", "train.tune=markers,lora,full"]]),
}
