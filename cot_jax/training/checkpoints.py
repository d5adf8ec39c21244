"""Orbax checkpoints that restore onto any mesh, and are checked when they do."""

import logging
import time
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from etils import epath

from cot_jax.config import stored
from cot_jax.errors import UserError, excerpt
from cot_jax.sharding import hosts
from cot_jax.training.step import State

_logger = logging.getLogger(__name__)


class Checkpoints:
    """The `checkpoints/` folder of a run. Old ones go only once a new one is whole."""

    def __init__(self, folder: epath.Path, keep: int) -> None:
        self._folder = folder
        options = ocp.CheckpointManagerOptions(
            max_to_keep=keep, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    def close(self) -> None:
        self._manager.close()

    def save(self, step: int, state: State, progress: dict[str, Any]) -> None:
        """Stores the state, and with it a JSON value."""
        about = {
            "format_version": stored.FORMAT_VERSION,
            "checksum": int(checksum(state)),
            "progress": progress,
        }
        items = {"state": ocp.args.StandardSave(_named(state)), "about": ocp.args.JsonSave(about)}
        try:
            self._manager.save(step, args=ocp.args.Composite(**items), force=True)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise UserError(
                f"could not save step {step} in {self._folder}, where the earlier checkpoints "
                f"remain: {_cause(error)}"
            ) from error

    def restore(self, like: State) -> tuple[State, dict[str, Any]] | None:
        """The newest whole checkpoint, if the run has any. Damaged newer ones are set aside."""
        steps = sorted(self._manager.all_steps(), reverse=True)
        for tried, step in enumerate(steps):
            restored = None
            try:
                restored = self._read(step, like)
            except (UserError, PermissionError, jax.errors.JaxRuntimeError):
                raise
            except Exception as error:  # Damage comes as whatever Orbax trips over first.
                _logger.warning("warning: checkpoint %d is damaged (%s)", step, _cause(error))
            if not hosts.total(restored is None):
                self._set_aside(steps[:tried])
                return restored
        if steps:
            raise UserError(f"every checkpoint in {self._folder} is damaged; use a new --workdir")
        return None

    def _read(self, step: int, like: State) -> tuple[State, dict[str, Any]]:
        about = self._item(step, "about", ocp.args.JsonRestore())
        if about["format_version"] > stored.FORMAT_VERSION:  # Any other oddity is damage.
            stored.check_version(about, self._folder / str(step))
        names = _named(like)
        arrays = self._item(step, "state", ocp.args.StandardRestore(names))
        state = jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in names])
        if int(checksum(state)) != about["checksum"]:
            raise OSError("its checksum is wrong")
        return state, about["progress"]

    def _item(self, step: int, name: str, how: Any) -> Any:
        return self._manager.restore(step, args=ocp.args.Composite(**{name: how}))[name]

    def _set_aside(self, steps: list[int]) -> None:
        if not steps:
            return
        if hosts.is_writer():
            aside = self._folder.parent / "damaged" / time.strftime("%Y%m%d-%H%M%S")
            aside.mkdir(parents=True, exist_ok=True)
            # In a bucket, a folder exists only once it holds a file.
            (aside / "README").write_text("Checkpoints that could not be restored.\n")
            for step in steps:
                (self._folder / str(step)).rename(aside / str(step))
        hosts.total(0)
        self._manager.reload()


def _named(state: State) -> dict[str, Any]:
    """Arrays under names such as `mu.embed.embedding`, which do not depend on Optax's nesting."""
    named = {}
    for path, array in jax.tree.leaves_with_path(state):
        field = max(i for i, key in enumerate(path) if isinstance(key, jax.tree_util.GetAttrKey))
        named[jax.tree_util.keystr(path[field:], simple=True, separator=".")] = array
    return named


@jax.jit
def checksum(arrays: Any) -> jax.Array:
    """The sum of all the arrays' 32-bit words, which is the same under any sharding."""
    words = (jax.lax.bitcast_convert_type(x, jnp.uint32) for x in jax.tree.leaves(arrays))
    return jnp.stack([x.sum(dtype=jnp.uint32) for x in words]).sum(dtype=jnp.uint32)


def _cause(error: Exception) -> str:
    return excerpt(" ".join(str(error).split()) or type(error).__name__, 240)
