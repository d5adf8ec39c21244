"""Puts each host's own lanes on its devices, as one global batch."""

import contextlib
import functools
from collections.abc import Generator

import jax
import numpy as np
from jax.sharding import Mesh

from cot_jax.data.blocks import Batch, Blocks
from cot_jax.data.pipeline import batches
from cot_jax.pencil.rows import Rows
from cot_jax.sharding.mesh import row_sharding


def feed(blocks: Blocks, mesh: Mesh, start: int) -> Generator[Batch, None, None]:
    """Sharded batches from step `start` on. A host makes only the lanes that its devices read."""
    data, sharding = blocks.config.data, row_sharding(mesh)
    shape, share = (data.batch, data.row), data.batch // data.lanes
    spans = sharding.addressable_devices_indices_map(shape).values()
    own = [row for span in spans if span for row in range(data.batch)[span[0]]]
    lanes = sorted({row // share for row in own})

    def piece(field: np.ndarray, span: tuple[slice, ...]) -> np.ndarray:
        first, last, _ = span[0].indices(data.batch)
        skipped = (first // share - lanes.index(first // share)) * share  # Other hosts' rows.
        return field[first - skipped : last - skipped]

    with contextlib.closing(batches(blocks, lanes, start)) as local:
        for rows, lost, _ in local:
            pieces = (functools.partial(piece, field) for field in rows)
            placed = (jax.make_array_from_callback(shape, sharding, get) for get in pieces)
            yield Batch(Rows(*placed), lost)
