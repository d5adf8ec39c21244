"""Compiles an experiment for a TPU that is not here, to learn whether it fits.

libtpu holds the real TPU compiler, which runs on any CPU.
"""

import importlib.util
import logging
import math
import os
from typing import Any, NamedTuple

import jax
from jax.experimental import topologies

from cot_jax.config.schema import Config
from cot_jax.errors import UserError, excerpt
from cot_jax.evaluation.model import decoder_for
from cot_jax.models.blueprint import Blueprint, Predictor, backend_for
from cot_jax.sharding.accelerators import Accelerator
from cot_jax.sharding.mesh import check_division, make_mesh
from cot_jax.training.experiment import Experiment
from cot_jax.training.fit import fit_to_task

_logger = logging.getLogger(__name__)

# Without these, libtpu asks a cloud metadata server what it is running on. They describe this
# machine, and have no bearing on the slice that is compiled for.
_OFFLINE = {
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-8",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
}


class Program(NamedTuple):
    """What the compiler made of one program."""

    fits: bool
    memory: int | None = None  # Bytes of HBM on each chip.
    kernel_calls: int | None = None  # Of Pallas kernels.
    refusal: str | None = None  # In the compiler's words, if it ran out of memory.


class Compilation(NamedTuple):
    """An experiment on a slice."""

    config: Config  # Fitted to the task.
    slots: int  # Problems decoded at once on each chip.
    train: Program
    decode: Program


def compile_for(experiment: Experiment, accelerator: Accelerator) -> Compilation:
    """Compiles the train step, and the decode loop as it runs beside the training state."""
    devices, experiment = _absent_devices(accelerator), fit_to_task(experiment)
    mesh = make_mesh(experiment.config.mesh, devices)
    check_division(experiment.config, mesh.size)
    config, vocabulary = experiment.config, experiment.vocabulary

    _logger.info("compiling the train step, which can take minutes")
    backend = backend_for(config, devices[0])
    trainer = experiment.trainer(mesh, backend)
    state = trainer.abstract_state, trainer.abstract_frozen
    train = _compile(trainer.lower(), accelerator)

    _logger.info("compiling the decode loop")
    # Each host decodes its share of the problems on its own chips.
    own = devices[: accelerator.chips // accelerator.hosts]
    attempts = max(config.eval.count, config.rl.problems * config.rl.group)
    problems = math.ceil(attempts / accelerator.hosts)
    decoder = decoder_for(config, vocabulary.markers, own, problems)
    merged = Blueprint(config.model, len(vocabulary), backend, experiment.origin.network)
    loop = decoder.trace(Predictor(merged, merged.shapes())).lower()
    held = sum(map(_bytes_on_each_chip, jax.tree.leaves(state)))
    return Compilation(config, decoder.slots, train, _compile(loop, accelerator, held))


def _absent_devices(accelerator: Accelerator) -> list[Any]:
    """Devices that can be compiled for, and not run on."""
    if importlib.util.find_spec("libtpu") is None:
        raise UserError("the TPU compiler is missing; on Linux, pip install 'jax[tpu]' installs it")
    os.environ.update(_OFFLINE, JAX_PLATFORMS="cpu")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)  # Only a real TPU can load an entry.
    options: dict[str, Any] = {}
    if accelerator.generation in ("v4", "v5p"):
        options["chip_config_name"] = "megacore"  # A chip's two cores are one device.
    if accelerator.chips == 1:
        options["chips_per_host_bounds"] = (1, 1, 1)
    name = f"{accelerator.generation}:{accelerator.topology}"
    try:
        return topologies.get_topology_desc(name, "tpu", **options).devices
    except jax.errors.JaxRuntimeError as error:
        if not str(error).startswith("ABORTED"):
            raise
        raise UserError(
            "libtpu serves one process at a time, and its lock (/tmp/libtpu_lockfile) is taken; "
            "wait for the other compile or TPU run to end"
        ) from None


def _bytes_on_each_chip(array: Any) -> int:
    return math.prod(array.sharding.shard_shape(array.shape)) * array.dtype.itemsize


def _compile(lowered: jax.stages.Lowered, accelerator: Accelerator, held: int = 0) -> Program:
    """`held` is the memory of other arrays, which stay on the chip while the program runs."""
    try:
        compiled: Any = lowered.compile()
    except jax.errors.JaxRuntimeError as error:
        status, _, cause = str(error).partition(": ")
        if status != "RESOURCE_EXHAUSTED":
            raise
        return Program(fits=False, refusal=excerpt(cause.splitlines()[0], 200))
    use = compiled.memory_analysis()
    arrays = use.argument_size_in_bytes + use.output_size_in_bytes - use.alias_size_in_bytes
    memory = held + arrays + use.temp_size_in_bytes + use.generated_code_size_in_bytes
    kernel_calls = compiled.as_text().count('custom_call_target="tpu_custom_call"')
    return Program(memory <= accelerator.memory, memory, kernel_calls)
