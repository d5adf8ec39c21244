"""The exported model folder: `model.safetensors`, and `model.json` to say what it holds.

A tuned language model also has its `tokenizer.json`, and its adapters are merged.
"""

import dataclasses
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from etils import epath

from cot_jax.config import stored
from cot_jax.config.schema import Config
from cot_jax.errors import UserError
from cot_jax.models.blueprint import Blueprint, Weights
from cot_jax.models.pretrained.tokenizer import Subwords
from cot_jax.models.probe import fingerprint, is_same
from cot_jax.models.transformer import Transformer
from cot_jax.nn.network import Network
from cot_jax.pencil.vocabulary import Vocabulary

BUNDLED = Path(__file__).parents[1] / "bundled"
_FINGERPRINT = "<fingerprint>"  # Beside the weights, so that the two are replaced together.


class Export(NamedTuple):
    """A trained model. Its folder names a user's task and network, but never code to run."""

    config: Config  # Only the mode, the task, the model and `rl.group` are stored.
    own_task: bool  # Whether the task is a user's own.
    vocabulary: Vocabulary
    weights: Weights
    network: type[Network] = Transformer

    def blueprint(self) -> Blueprint:
        """In float32, as it was trained."""
        config = dataclasses.replace(self.config.model, precision="float32")
        return Blueprint(config, len(self.vocabulary), network=self.network)


def save_export(folder: epath.Path, export: Export) -> None:
    """Writes the folder, or replaces the weights in it."""
    folder.mkdir(parents=True, exist_ok=True)
    arrays, own = dict(export.weights), export.network is not Transformer
    if own:
        arrays[_FINGERPRINT] = fingerprint(export.blueprint(), export.weights)
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    stored.write_whole(folder / "model.safetensors", safetensors.numpy.save(arrays))
    about = {
        "format_version": stored.FORMAT_VERSION,
        "mode": export.config.mode,
        "architecture": dataclasses.asdict(export.config.model),
        "task": dataclasses.asdict(export.config.task),
        "own_task": export.own_task,
        "own_network": export.network.__name__ if own else None,
        "vocabulary": export.vocabulary.store(folder),
    }
    if export.config.rl.group:
        about["rl_group"] = export.config.rl.group
    stored.write_json(folder / "model.json", about)


def bundled_names() -> list[str]:
    """The trained models that come with the package."""
    return sorted(path.parent.name for path in BUNDLED.glob("*/model.json"))


def find_folder(source: str | os.PathLike) -> epath.Path:
    """That of the model in a workdir or an exported folder, or else of a bundled one."""
    path, names = stored.locate(source), bundled_names()
    folders = [f for f in (path, path / "model") if path.is_dir() and (f / "model.json").exists()]
    # A workdir that has no model yet must not pass for the bundled one of its name.
    if source in names and not (path / "config.json").exists():
        folders.append(stored.locate(BUNDLED / source))
    if not folders:
        raise UserError(
            f"no model in {source}; name a workdir, an exported folder or one of "
            + ", ".join(names)
        )
    return folders[0]


def load_export(folder: epath.Path, network: type[Network] | None = None) -> Export:
    """Reads the folder, and checks that its files, and a user's network, belong together."""
    path = folder / "model.json"
    kinds = {"mode": str, "architecture": dict, "task": dict, "own_task": bool}
    about = stored.check_version(stored.read_json(path), path, own_network=str | None, **kinds)
    settings = {f"model.{name}": value for name, value in about["architecture"].items()}
    settings |= {f"task.{name}": value for name, value in about["task"].items()}
    settings |= {"mode": about["mode"], "rl.group": about.get("rl_group", 0)}
    try:
        config = Config().replace(settings)
    except UserError as error:
        raise UserError(f"{path} cannot be used: {error}") from None
    export = Export(config, about["own_task"], _vocabulary(about, path), {})
    if not (name := about.get("own_network")):
        return export._replace(weights=_arrays(folder, export, "model.json describes"))

    if network is None:
        raise UserError(f"{folder} holds your own network {name}; give its file again with --exp")
    export = export._replace(network=network)
    whose = f"{network.__name__} has; give the {name} that it learnt"
    weights = _arrays(folder, export, whose, _FINGERPRINT)
    if not is_same(weights.pop(_FINGERPRINT), fingerprint(export.blueprint(), weights)):
        raise UserError(
            f"{network.__name__} computes something else than the {name} that {folder} was "
            "trained with; give that code again"
        )
    return export._replace(weights=weights)


def _vocabulary(about: dict[str, Any], path: epath.Path) -> Vocabulary:
    if isinstance(listed := about.get("vocabulary"), dict):
        stored.check_keys(listed, path, rows=int, start=int, end=int)
        return Subwords.load(path.parent, listed)
    return Vocabulary(stored.check_keys(about, path, vocabulary=[str])["vocabulary"])


def _arrays(folder: epath.Path, export: Export, whose: str, *others: str) -> Weights:
    path, blueprint = folder / "model.safetensors", export.blueprint()
    expected = blueprint.shapes() | dict.fromkeys(others)
    try:
        found = dict(safetensors.deserialize(path.read_bytes()))
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged: {error}") from None
    shapes = {name: tuple(array["shape"]) for name, array in found.items()}
    if shapes != {k: shapes.get(k) if v is None else v.shape for k, v in expected.items()}:
        raise UserError(f"{path} does not hold the weights that {whose}")
    arrays = {
        name: np.frombuffer(array["data"], _numpy_type(array["dtype"])).reshape(array["shape"])
        for name, array in found.items()
    }
    for name in blueprint.learnt():
        if not np.isfinite(arrays[name]).all():
            raise UserError(f"{path} is damaged: {name} holds NaN or infinity")
    return arrays


def _numpy_type(code: str) -> np.dtype:
    """The library's own reader lacks the types that JAX adds to NumPy."""
    kinds = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "C": "complex"}
    odd = {"BOOL": "bool", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}
    kind = code.rstrip("0123456789")
    return np.dtype(odd.get(code) or kinds[kind] + code.removeprefix(kind))
