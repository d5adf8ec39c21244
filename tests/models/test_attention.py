"""The attention back ends of training, held against the dense twin on packed rows."""

import functools
import random
import re
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.pallas import tpu as pltpu

from cot_jax.config.schema import MeshConfig
from cot_jax.errors import UserError
from cot_jax.models.attention import cached, dense, pallas, portable, triton
from cot_jax.models.views import _ACCELERATOR_TILING, _CPU_TILING, TreeView, backend_on
from cot_jax.pencil.rows import pack_rows
from cot_jax.pencil.tree import NO_TARGET, Nodes, build_tree
from cot_jax.pencil.vocabulary import MARKERS
from cot_jax.sharding.mesh import make_mesh

WORD, CONTEXT = max(MARKERS) + 1, 512


def random_trace(rng, depth):
    """Nested calls, with empty answers and tail calls, and thoughts that span whole blocks."""

    def words(most):
        return [WORD] * rng.randrange(most)

    trace = words(30)
    for _ in range(rng.randrange(1, 4) if depth else 0):
        trace += [MARKERS.call, *random_trace(rng, depth - 1), MARKERS.sep]
        if rng.random() < 0.2:
            trace += [MARKERS.call, *words(9), MARKERS.ret, *words(30), MARKERS.sep]
        trace += [*words(5), MARKERS.ret, *words(9)]
    return trace


@functools.cache
def packed(length, count, seed=0):
    """The last rows of some packed traces, among which one is cut and one is padded."""
    rng = random.Random(seed)
    trees = [build_tree([WORD] * 20, random_trace(rng, depth)) for depth in (1, 6, 0, 2, 5, 1)]
    rows = Nodes(*(field[-count:] for field in pack_rows(trees, length)))
    assert len(rows.end) == count
    assert (rows.target[:, :21] == NO_TARGET).all(1).any()
    assert (rows.position[:, -1] == 0).any()
    return rows


def through_portable(tiling, query, key, value, rows):
    keys = portable.plan(rows.position, rows.end, CONTEXT, tiling)
    return portable.attend(query, key, value, keys)


def through_pallas(query, key, value, rows, interpret=True):
    return pallas.attend(query, key, value, pallas.plan(rows.parent, rows.end), interpret)


def through_triton(query, key, value, rows, interpret=True):
    blocks = pallas.plan(rows.parent, rows.end, triton.BLOCK)
    return triton.attend(query, key, value, blocks, interpret)


def through_dense(query, key, value, rows):
    return dense.attend(*(x.astype(jnp.float32) for x in (query, key, value)), rows.end)


BACKENDS = {
    "portable-cpu": functools.partial(through_portable, _CPU_TILING),
    "portable-accelerator": functools.partial(through_portable, _ACCELERATOR_TILING),
    "pallas": through_pallas,
    "triton": through_triton,
}


@functools.cache
def output_and_gradients(attend, batch, heads, dtype):
    rows, (count, kv_count, size), rng = packed(*batch), heads, np.random.default_rng(0)
    query, key, value, d_output = (
        rng.normal(size=(rows.end.size, n, size)) for n in (count, kv_count, kv_count, count)
    )

    # Compiling takes far longer than running, at these sizes.
    @functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
    def both(rows, *arrays):
        output, pull_back = jax.vjp(lambda *inputs: attend(*inputs, rows), *arrays[:3])
        return output, *pull_back(arrays[3].astype(output.dtype))

    arrays = (x.astype(dtype) for x in (2 * query * size**-0.5, key, value, d_output))
    return [np.asarray(x, np.float32) for x in both(rows, *arrays)]


def assert_matches_twin(attend, batch, heads, dtype=jnp.float32):
    """`batch` is (length, rows), and `heads` is (query heads, key heads, size)."""
    tolerance = 1e-5 if dtype == jnp.float32 else 2e-2
    found, twin = (output_and_gradients(f, batch, heads, dtype) for f in (attend, through_dense))
    for ours, plain in zip(found, twin, strict=True):
        np.testing.assert_allclose(ours, plain, atol=tolerance * np.abs(plain).max())


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("batch", "heads", "dtype"),
    [((896, 3), (4, 2, 24), jnp.float32), ((640, 2), (1, 1, 64), jnp.bfloat16)],
    ids=["grouped-float32", "bfloat16"],
)
def test_output_and_gradients_match_the_dense_twin(backend, batch, heads, dtype):
    assert_matches_twin(BACKENDS[backend], batch, heads, dtype)


def test_pallas_waits_for_its_fetches_and_reads_nothing_unwritten():
    # This slower interpreter fills new memory with NaN, and moves data only when it is awaited.
    strict = pltpu.InterpretParams(dma_execution_mode="on_wait", uninitialized_memory="nan")
    attend = functools.partial(through_pallas, interpret=strict)
    assert_matches_twin(attend, (640, 2), (1, 1, 64), jnp.bfloat16)


@pytest.mark.parametrize("seed", range(3))
def test_pallas_visits_each_live_pair_of_blocks_once_and_no_other(seed):
    rows, node = packed(2048, 2, seed), np.arange(2048)
    visible = (node <= node[:, None]) & (node[:, None] < rows.end[:, None])
    live = visible.reshape(2, 16, 128, 16, 128).any((2, 4))

    def visits(route):
        counts = np.tile(np.eye(16, dtype=int), (2, 1, 1))
        for (row, block), other in np.ndenumerate(route.first):
            while other != route.stop[row, block]:
                counts[row, block, other] += 1
                other = route.following[row, other]
        return counts

    blocks = jax.device_get(jax.jit(pallas.plan)(rows.parent, rows.end))
    np.testing.assert_array_equal(visits(blocks.to_keys), live)
    np.testing.assert_array_equal(visits(blocks.to_queries), live.mT)


@pytest.mark.parametrize(
    "way",
    [
        cached._all_slots,
        cached._slot_by_slot,
        functools.partial(triton.attend_to_cache, interpret=True),
    ],
)
def test_every_way_over_a_cache_equals_a_plain_softmax(way):
    rng, position = np.random.default_rng(0), np.array([[0, 1], [127, 128], [300, 301]])
    query, (key, value) = rng.normal(size=(3, 2, 2, 8)), rng.normal(size=(2, 3, 384, 2, 8))
    scores = np.einsum("shqd,skhd->shqk", query, key)
    weights = np.exp(scores) * (np.arange(384) <= position[:, None, :, None])
    plain = np.einsum("shqk,skhd->shqd", weights / weights.sum(-1, keepdims=True), value)
    found = jax.jit(way)(query, key.reshape(3, 384, 16), value.reshape(3, 384, 16), position)
    np.testing.assert_allclose(found, plain, atol=1e-5)


def through_view(backend, mesh, query, key, value, rows):
    return TreeView(rows, CONTEXT, mesh, backend).attend(query, key, value)


@pytest.mark.parametrize("backend", ["portable", "pallas"])
def test_a_view_splits_rows_and_heads_over_a_mesh(backend):
    mesh = make_mesh(MeshConfig(tensor=2), jax.devices()[:4])
    attend = functools.partial(through_view, backend, mesh)
    # Heads this wide also make the kernel take each device's two in separate parts.
    assert_matches_twin(attend, (640, 2), (4, 4, 272))


@pytest.mark.parametrize(
    ("backend", "square"),
    [("portable", False), ("pallas", False), ("triton", False), ("dense", True)],
)
def test_only_the_twin_holds_a_row_by_row_array(backend, square):
    length, mesh = 1 << 16, make_mesh(MeshConfig(), jax.devices()[:1])
    rows = Nodes(*[jax.ShapeDtypeStruct((1, length), jnp.int32)] * len(Nodes._fields))
    heads = jax.ShapeDtypeStruct((length, 1, 16), jnp.float32)
    gradients = jax.grad(lambda *inputs: through_view(backend, mesh, *inputs).sum(), (0, 1, 2))
    program = jax.jit(gradients).lower(heads, heads, heads, rows).as_text()
    shapes = set(re.findall(r"tensor<([\dx]+)x", program))
    largest = max(np.prod([int(n) for n in shape.split("x")]) for shape in shapes)
    assert (largest > 64 * length) == square


@pytest.mark.parametrize(
    ("platform", "kind", "capability", "default", "refused"),
    [
        ("gpu", "NVIDIA H100 80GB HBM3", "9.0", "triton", "pallas"),
        ("gpu", "NVIDIA B200", "10.0", "triton", "pallas"),
        ("gpu", "NVIDIA GeForce RTX 2080", "7.5", "portable", "triton"),
        ("gpu", "AMD Instinct MI300X", "gfx942", "portable", "triton"),
        ("tpu", "TPU v5 lite", None, "pallas", "triton"),
    ],
)
def test_a_kernel_is_the_default_where_it_runs_and_is_refused_elsewhere(
    platform, kind, capability, default, refused
):
    device = SimpleNamespace(platform=platform, device_kind=kind, compute_capability=capability)
    assert backend_on(device, "auto") == default
    with pytest.raises(UserError, match="attention=portable"):
        backend_on(device, refused)
