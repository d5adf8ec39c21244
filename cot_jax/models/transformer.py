"""The transformer: pre-norm, rotary positions, no biases and tied embeddings."""

import functools
from typing import Annotated, Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from cot_jax.config.schema import ModelConfig
from cot_jax.models.attention.cached import CHUNK
from cot_jax.models.matmul import matmul
from cot_jax.models.views import CacheView, LayerCache, View

Rotation = tuple[Annotated[Array, "nodes half"], Annotated[Array, "nodes half"]]


def matmul_type(config: ModelConfig, platform: str) -> Any:
    """The type that matmuls run in. Weights and the residual stream stay in float32."""
    if config.precision == "auto":
        return jnp.float32 if platform == "cpu" else jnp.bfloat16
    return jnp.dtype(config.precision).type


def _norm(config: ModelConfig, width: int, rngs: nnx.Rngs) -> nnx.Module:
    if config.norm == "rms":
        return nnx.RMSNorm(width, epsilon=1e-5, rngs=rngs)
    return nnx.LayerNorm(width, epsilon=1e-5, use_bias=False, rngs=rngs)


def _rotate(x: Annotated[Array, "nodes heads size"], rotation: Rotation) -> Array:
    """Turns each entry of a head's first half with its partner in the second."""
    cos, sin = (part[:, None] for part in rotation)
    first, second = jnp.split(x.astype(jnp.float32), 2, -1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


class Layer(nnx.Module):
    """Attention, then an MLP."""

    def __init__(self, config: ModelConfig, dtype: Any, rngs: nnx.Rngs) -> None:
        self.config, self.dtype = config, dtype
        width, size, hidden = config.width, config.head_size, config.mlp_width or 4 * config.width
        linear = functools.partial(
            nnx.Linear, use_bias=False, dtype=dtype, dot_general=matmul, rngs=rngs
        )
        # What the layers add to the residual stream starts out small, whatever their number.
        damped = nnx.initializers.variance_scaling(0.1 / config.layers, "fan_in", "normal")

        self.attention_norm = _norm(config, width, rngs)
        if config.conv:
            self.conv = nnx.Param(0.3 * jax.random.normal(rngs.params(), (config.conv, width)))
        self.query = linear(width, width)
        self.key = linear(width, config.key_heads * size)
        self.value = linear(width, config.key_heads * size)
        if config.qk_norm:
            self.query_norm = nnx.RMSNorm(size, rngs=rngs)
            self.key_norm = nnx.RMSNorm(size, rngs=rngs)
        self.out = linear(width, width, kernel_init=damped)

        self.mlp_norm = _norm(config, width, rngs)
        if config.activation == "swiglu":
            self.gate = linear(width, hidden)
        self.up = linear(width, hidden)
        self.down = linear(hidden, width, kernel_init=damped)

    def __call__(
        self, x: Annotated[Array, "nodes width"], rotation: Rotation, view: View
    ) -> Annotated[Array, "nodes width"]:
        x += self._attention(self.attention_norm(x), rotation, view)
        return x + self._mlp(self.mlp_norm(x))

    def _attention(self, x: Array, rotation: Rotation, view: View) -> Array:
        config = self.config
        if config.conv:
            x += sum(self.conv[back] * y for back, y in enumerate(view.earlier(x, config.conv)))
        query, key, value = (
            project(x).reshape(len(x), -1, config.head_size)
            for project in (self.query, self.key, self.value)
        )
        if config.qk_norm:
            query, key = self.query_norm(query), self.key_norm(key)
        query = _rotate(query, rotation) * config.head_size**-0.5
        key = _rotate(key, rotation)
        mixed = view.attend(query.astype(self.dtype), key.astype(self.dtype), value)
        return self.out(mixed.reshape(x.shape))

    def _mlp(self, x: Array) -> Array:
        if self.config.activation == "swiglu":
            return self.down(jax.nn.silu(self.gate(x)) * self.up(x))
        if self.config.activation == "relu2":
            return self.down(jnp.square(jax.nn.relu(self.up(x))))
        return self.down(jax.nn.gelu(self.up(x)))


class Transformer(nnx.Module):
    """Trains on tree rows by `__call__`, and is `Decodable`."""

    def __init__(self, config: ModelConfig, vocabulary: int, dtype: Any, rngs: nnx.Rngs) -> None:
        self.config, self.dtype = config, dtype
        spread = nnx.initializers.normal(config.width**-0.5)
        self.embed = nnx.Embed(vocabulary, config.width, embedding_init=spread, rngs=rngs)
        self.layers = nnx.List([Layer(config, dtype, rngs) for _ in range(config.layers)])
        self.final_norm = _norm(config, config.width, rngs)

    def __call__(
        self,
        tokens: Annotated[Array, "rows nodes"],
        position: Annotated[Array, "rows nodes"],
        view: View,
        remat: bool = False,
    ) -> Annotated[Array, "rows nodes vocabulary"]:
        """The logits after each node."""
        x, rotation = self.embed(tokens.ravel()), self._rotation(position.ravel())
        if not remat:
            for layer in self.layers:
                x = layer(x, rotation, view)
            return self._logits(x).reshape(*tokens.shape, -1)

        # With nothing to keep but each layer's input, a scan costs no more and compiles one layer.
        def apply(x: Array, arrays: list[Array]) -> tuple[Array, None]:
            layer = jax.tree.unflatten(jax.tree.structure(self.layers[0]), arrays)
            return layer(x, rotation, view), None

        stacked = [
            jnp.stack(alike) for alike in zip(*map(jax.tree.leaves, self.layers), strict=True)
        ]
        return self._logits(
            jax.lax.scan(jax.checkpoint(apply, prevent_cse=False), x, stacked)[0]
        ).reshape(*tokens.shape, -1)

    def empty_cache(self, slots: int, capacity: int) -> list[LayerCache]:
        config, capacity = self.config, capacity + -capacity % CHUNK
        shape = (slots, capacity, config.key_heads * config.head_size)
        return [
            LayerCache(
                key=jnp.zeros(shape, self.dtype),
                value=jnp.zeros(shape, self.dtype),
                conv=jnp.zeros((slots, capacity, config.width)) if config.conv else None,
            )
            for _ in self.layers
        ]

    def extend(
        self,
        cache: list[LayerCache],
        tokens: Annotated[Array, "slots fed"],
        position: Annotated[Array, "slots fed"],
    ) -> tuple[Annotated[Array, "slots fed vocabulary"], list[LayerCache]]:
        x, rotation = self.embed(tokens.ravel()), self._rotation(position.ravel())
        views = [CacheView(held, position) for held in cache]
        for layer, view in zip(self.layers, views, strict=True):
            x = layer(x, rotation, view)
        return self._logits(x).reshape(*tokens.shape, -1), [view.cache for view in views]

    def _rotation(self, position: Annotated[Array, "rows nodes"]) -> Rotation:
        half = self.config.head_size // 2
        speeds = self.config.rope_base ** (-jnp.arange(half, dtype=jnp.float32) / half)
        angles = position[:, None].astype(jnp.float32) * speeds
        cos, sin = jnp.cos(angles), jnp.sin(angles)
        # XLA keeps a quotient, where it would compute a bare sine again for every head and layer.
        one = cos * cos + sin * sin
        return cos / one, sin / one

    def _logits(self, x: Array) -> Array:
        x, table = self.final_norm(x).astype(self.dtype), self.embed.embedding[...]
        return jnp.einsum(
            "nw,vw->nv", x, table.astype(self.dtype), preferred_element_type=jnp.float32
        )
