"""A layer's matmul, with a backward pass that suits a CPU."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
from jax import Array


def matmul(
    x: Annotated[Array, "nodes inputs"],
    kernel: Annotated[Array, "inputs outputs"],
    *_: Any,
    **__: Any,
) -> Annotated[Array, "nodes outputs"]:
    """`x @ kernel`, in the place of `nnx.Linear`'s `dot_general`."""
    return _matmul(x, kernel)


@jax.custom_vjp
def _matmul(x: Array, kernel: Array) -> Array:
    return x @ kernel


def _plain_gradients(x: Array, kernel: Array, d_output: Array) -> tuple[Array, Array]:
    return d_output @ kernel.T, jnp.einsum("ni,no->io", x, d_output)


def _cpu_gradients(x: Array, kernel: Array, d_output: Array) -> tuple[Array, Array]:
    # The kernel's gradient needs one operand transposed. Left alone, XLA may pick the wider one and
    # compute it all over again in transposed order, which a CPU cannot vectorise.
    settle = jax.lax.optimization_barrier
    d_output = settle(d_output)
    if x.shape[1] <= d_output.shape[1]:
        return d_output @ kernel.T, settle(settle(x).T) @ d_output
    return d_output @ kernel.T, settle(settle(d_output.T) @ x).T


def _backward(saved: tuple[Array, Array], d_output: Array) -> tuple[Array, Array]:
    return jax.lax.platform_dependent(
        *saved, d_output, cpu=_cpu_gradients, default=_plain_gradients
    )


_matmul.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _backward)
