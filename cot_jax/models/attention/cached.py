"""Attention of a few new tokens over a cache, at a cost that follows the live length."""

from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array

from cot_jax.models.attention.softmax import Chunk, attend_in_chunks

CHUNK = 128
"""A cache's capacity is a multiple of this."""


def attend(
    query: Annotated[Array, "slots*fed heads size"],
    key: Annotated[Array, "slots capacity kv_width"],
    value: Annotated[Array, "slots capacity kv_width"],
    position: Annotated[Array, "slots fed"],
) -> Annotated[Array, "slots*fed heads size"]:
    """Each query sees the cache up to its own position. Queries come already scaled."""
    (slots, fed), (_, heads, size) = position.shape, query.shape
    capacity, kv_heads = key.shape[1], key.shape[2] // size
    # The query heads that share a key head become further queries of that head.
    folded = query.reshape(slots, fed, kv_heads, -1, size).transpose(0, 2, 3, 1, 4)
    queries = folded.reshape(slots, kv_heads, -1, size)
    position = jnp.tile(jnp.minimum(position, capacity - 1), heads // kv_heads)

    def some_slots(first: Array | int, count: int) -> Array:
        asked, at = (jax.lax.dynamic_slice_in_dim(x, first, count) for x in (queries, position))

        def chunk(index: Array) -> Chunk:
            corner, shape = (first, index * CHUNK, 0), (count, CHUNK, kv_heads * size)
            seen, told = (jax.lax.dynamic_slice(x, corner, shape) for x in (key, value))
            seen, told = (x.reshape(count, CHUNK, kv_heads, size) for x in (seen, told))
            visible = index * CHUNK + jnp.arange(CHUNK) <= at[:, None, :, None]
            return seen.swapaxes(1, 2), told.swapaxes(1, 2), visible

        return attend_in_chunks(asked, chunk, at.max() // CHUNK + 1)[0]

    # A CPU takes one slot at a time, each for as long as it needs; an accelerator takes them all.
    output = jax.lax.platform_dependent(
        cpu=lambda: jax.lax.map(lambda slot: some_slots(slot, 1)[0], jnp.arange(slots)),
        default=lambda: some_slots(0, slots),
    )
    return output.reshape(folded.shape).transpose(0, 3, 1, 2, 4).reshape(query.shape)
