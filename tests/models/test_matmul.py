import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cot_jax.models import matmul


@pytest.mark.parametrize(("inputs", "outputs"), [(3, 7), (7, 3), (4, 4)])
def test_both_backward_passes_equal_autodiff(inputs, outputs):
    shapes = (10, inputs), (inputs, outputs), (10, outputs)
    x, kernel, d_output = map(np.random.default_rng(0).standard_normal, shapes)
    expected = jax.vjp(jnp.matmul, x, kernel)[1](d_output)
    ours = jax.vjp(matmul.matmul, x, kernel)[1](d_output)
    for found in (ours, matmul._plain_gradients(x, kernel, d_output)):
        for got, want in zip(found, expected, strict=True):
            np.testing.assert_allclose(got, want, atol=1e-5)
