"""Every fast path against XLA's own operation, in value and in gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jax import lax

from jaxcovid.errors import UsageError
from jaxcovid.nets.arithmetic.convolution import convolve, prepare_kernel
from jaxcovid.nets.arithmetic.pooling import average_pool, max_pool


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def reference(x, kernel, stride, padding):
    pads = [(side, side) for side in padding]
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), pads, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def assert_same_with_gradients(ours, theirs, *arguments):
    def both(function, cotangent, *arguments):
        value, pull_back = jax.vjp(function, *arguments)
        return value, *pull_back(cotangent)

    cotangent = normal(*jax.eval_shape(theirs, *arguments).shape)
    results = jax.jit(lambda *values: (both(ours, *values), both(theirs, *values)))(cotangent, *arguments)
    for found, expected in zip(*jax.device_get(results), strict=True):
        np.testing.assert_allclose(found, expected, atol=3e-5 * np.abs(expected).max(), rtol=0, strict=True)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@given(
    batch=st.integers(1, 3),
    size=pairs(1, 11),
    window=pairs(1, 5),
    channels=pairs(1, 12),
    stride=st.integers(1, 3),
    padding=pairs(0, 3),
)
@settings(max_examples=10)
@example(batch=2, size=(5, 7), window=(1, 1), channels=(9, 4), stride=1, padding=(0, 0))
@example(batch=2, size=(5, 7), window=(1, 1), channels=(4, 9), stride=2, padding=(0, 0))
@example(batch=2, size=(3, 5), window=(3, 5), channels=(8, 3), stride=1, padding=(0, 0))
@example(batch=2, size=(4, 3), window=(7, 7), channels=(8, 3), stride=1, padding=(3, 3))
@example(batch=2, size=(9, 7), window=(1, 7), channels=(8, 3), stride=1, padding=(0, 3))
@example(batch=3, size=(7, 5), window=(3, 3), channels=(9, 129), stride=1, padding=(1, 0))
@example(batch=2, size=(115, 109), window=(3, 3), channels=(3, 4), stride=2, padding=(1, 1))
def test_convolution_equals_xla_at_any_shape(batch, size, window, channels, stride, padding):
    size = [max(length, span - 2 * side) for length, span, side in zip(size, window, padding, strict=True)]
    assert_same_with_gradients(
        lambda x, kernel: convolve(x, kernel, stride, padding),
        lambda x, kernel: reference(x, kernel, stride, padding),
        normal(batch, *size, channels[0]),
        normal(*window, *channels),
    )


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU uses it")
@given(batch=st.integers(4, 5), size=pairs(23, 30), channels=pairs(32, 37), padding=pairs(0, 3))
@settings(max_examples=3)
@example(batch=2, size=(57, 55), channels=(33, 32), padding=(1, 1))
def test_winograd_equals_xla_at_any_shape(batch, size, channels, padding):
    arguments = normal(batch, *size, channels[0]), normal(3, 3, *channels)

    def ours(x, kernel):
        return convolve(x, kernel, 1, padding)

    assert "conv_general_dilated" not in str(jax.make_jaxpr(ours)(*arguments))
    assert_same_with_gradients(ours, lambda x, kernel: reference(x, kernel, 1, padding), *arguments)


def test_a_prepared_kernel_gives_the_same_convolution():
    kernel = normal(3, 3, 32, 35)
    assert_same_with_gradients(
        lambda x: convolve(x, kernel, 1, (0, 1), prepare_kernel(kernel, 1)),
        lambda x: reference(x, kernel, 1, (0, 1)),
        normal(1, 17, 13, 32),
    )


@pytest.mark.parametrize("maximum", [True, False])
@given(size=pairs(3, 11), window=st.integers(2, 3), stride=st.integers(1, 3), padding=st.integers(0, 1))
@settings(max_examples=5)
@example(size=(9, 8), window=3, stride=2, padding=1)
def test_pooling_equals_xla_even_among_ties(maximum, size, window, stride, padding):
    def theirs(x):
        geometry = (1, window, window, 1), (1, stride, stride, 1), [(0, 0), *[(padding, padding)] * 2, (0, 0)]
        if maximum:
            return lax.reduce_window(x, -np.inf, lax.max, *geometry)
        return lax.reduce_window(x, 0.0, lax.add, *geometry) / window**2

    pool = max_pool if maximum else average_pool
    assert_same_with_gradients(
        lambda x: pool(x, window, stride, padding), theirs, normal(2, *size, 3).round()
    )


def test_a_map_smaller_than_the_kernel_is_refused():
    with pytest.raises(UsageError, match="too small"):
        convolve(jnp.ones((1, 2, 9, 1)), jnp.ones((3, 3, 1, 1)), 1, (0, 0))


@pytest.mark.parametrize("pool", [max_pool, average_pool])
def test_an_accelerators_pooling_equals_the_cpus(pool, monkeypatch):
    x = normal(2, 7, 6, 3)
    on_cpu = pool(x, 3, 2, 1)
    monkeypatch.setattr("jaxcovid.nets.arithmetic.pooling.on_cpu", lambda: False)
    np.testing.assert_allclose(pool(x, 3, 2, 1), on_cpu, atol=1e-6)
