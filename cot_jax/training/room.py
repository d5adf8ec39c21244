"""Lower bounds on the memory that a run needs, held against what the machine has."""

import math

from jax.sharding import Mesh

from cot_jax.evaluation.model import check_slots
from cot_jax.models.blueprint import Blueprint
from cot_jax.models.transformer import Transformer
from cot_jax.pencil.rows import Rows
from cot_jax.sharding.memory import device_memory, host_memory, require_room
from cot_jax.training.experiment import Experiment
from cot_jax.training.step import batch_shape


def check_room(experiment: Experiment, mesh: Mesh) -> None:
    """Refuses a fitted experiment whose weights, batch or decoder cannot fit."""
    config, origin, room = experiment.config, experiment.origin, device_memory(mesh.local_devices)
    model, data, rl = config.model, config.data, config.rl
    blueprint = Blueprint(model, len(experiment.vocabulary), network=origin.in_training())
    trained = {name for name in blueprint.learnt() if not origin.is_frozen(name)}
    held = sum(  # What trains has a gradient too.
        array.size * array.dtype.itemsize * (2 if name in trained else 1)
        for name, array in blueprint.shapes().items()
    )
    require_room(
        f"training {blueprint.parameters:,} parameters",
        held / (config.mesh.fsdp * config.mesh.tensor),
        room,
        "lower --model.width, --model.mlp_width or --model.layers, or raise --mesh.fsdp",
    )
    if rl.group:
        require_room(
            f"the rows for {rl.problems:,} x {rl.group:,} samples of {rl.budget:,} tokens",
            4 * len(Rows._fields) * math.prod(batch_shape(config)),
            host_memory(),
            "lower --rl.problems, --rl.group, --rl.budget or --model.context",
        )
    require_room(
        f"the data for {data.block:,} steps of {data.batch:,} x {data.row:,} nodes",
        4 * len(Rows._fields) * data.block * data.batch * data.row / config.mesh.hosts,
        host_memory(),
        "lower --data.block, --data.batch or --data.row",
    )
    if origin.network is Transformer:  # It keeps each layer's input, in 16 bits or more.
        parts = mesh.size * config.train.accumulation
        require_room(
            f"a step of {data.batch:,} x {data.row:,} nodes",
            2 * model.layers * model.width * data.batch * data.row / parts,
            room,
            "raise --train.accumulation, or lower --data.batch in a new run",
        )
    check_slots(config, mesh.local_devices)
