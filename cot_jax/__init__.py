"""PENCIL, chain-of-thought with an eraser, in JAX.

The names here are the whole public API (docs/api.md); the folders below are private. Each name is
imported when it is first used, so `import cot_jax` starts nothing.
"""

import importlib
from typing import Any

_HOMES = {
    "load_experiment": "api.experiments",
    "train": "api.run",
    "load_model": "api.inference",
    "solve": "api.inference",
    "sample": "api.inference",
    "log_probs": "api.inference",
    "evaluate": "api.inference",
    "export": "api.inference",
    "trace": "api.solution",
    "plot": "api.figures",
    "tune_process": "sharding.devices",
    "Parts": "training.parts",
    "Task": "tasks.task",
    "StreamingTask": "tasks.streaming",
    "Referee": "tasks.streaming",
    "Option": "tasks.options",
    "Trace": "pencil.trace",
    "Network": "nn.network",
    "Transformer": "models.transformer",
    "WeightedTrace": "data.source",
    "reduce": "pencil.reduction",
    "Markers": "pencil.vocabulary",
    "build_tree": "pencil.tree",
    "pack_rows": "pencil.rows",
    "UserError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
