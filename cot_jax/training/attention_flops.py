"""The paper's measure of training cost: the FLOPs for self-attention of its equation 11."""

import jax
import jax.numpy as jnp
from jax import Array

from cot_jax.pencil.tree import NO_PARENT, NO_TARGET, Nodes


def attention_flops(rows: Nodes) -> Array:
    """Twice the context lengths at every written token, and at every answer token encoded again.

    A context includes the token itself. Prompts, replayed context and padding are free, and so is
    the rest of an answer that the end of a row cuts through.
    """
    taught, node = rows.target != NO_TARGET, jnp.arange(rows.target.shape[1])

    def latest(wanted: Array) -> Array:
        return jax.lax.cummax(jnp.where(wanted, node, -1), axis=1)

    after_target = jnp.roll(taught, 1, axis=1) & (rows.parent != NO_PARENT)
    begun = latest(after_target) > latest(rows.parent == NO_PARENT)
    written = after_target & (rows.parent == node - 1)
    length = rows.position + 1.0
    return 2 * ((length + 1) * taught + length * (begun & ~written)).sum()
