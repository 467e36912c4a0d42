"""Maximum and average pooling. On a CPU, shifted slices are several times faster than XLA's windows."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .windows import Maps, on_cpu, output_size, overlap_add, taps, total


def max_pool(x: Maps, size: int, stride: int, padding: int) -> Maps:
    if on_cpu():
        return _max_pool(x, (x.shape[1], x.shape[2]), size, stride, padding)
    return _native(x, -np.inf, lax.max, size, stride, padding)


def average_pool(x: Maps, size: int, stride: int, padding: int) -> Maps:
    """The padding counts as zeros."""
    if on_cpu():
        return _sum_pool(x, (x.shape[1], x.shape[2]), size, stride, padding) / size**2
    return _native(x, 0, lax.add, size, stride, padding) / size**2


def _native(x: Maps, identity: float, combine: Callable, size: int, stride: int, padding: int) -> Maps:
    output_size(x.shape, (size, size), stride, (padding, padding))
    pads = [(0, 0), (padding, padding), (padding, padding), (0, 0)]
    window, strides = (1, size, size, 1), (1, stride, stride, 1)
    return lax.reduce_window(x, np.array(identity, x.dtype), combine, window, strides, pads)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3, 4))
def _max_pool(x: Maps, shape: tuple[int, int], size: int, stride: int, padding: int) -> Maps:
    return _max_forward(x, shape, size, stride, padding)[0]


def _max_forward(x: Maps, shape: tuple[int, int], size: int, stride: int, padding: int) -> tuple[Maps, Maps]:
    """The maxima, and the position in its window at which each first occurs."""
    seen = taps(x, (size, size), stride, (padding, padding), -np.inf)
    y, winner = seen[0], jnp.zeros(seen[0].shape, jnp.int8)
    # Not by equality with the maximum: XLA may compute x twice, and round it differently each time.
    for position, value in enumerate(seen[1:], 1):
        y, winner = jnp.maximum(y, value), jnp.where(value > y, position, winner)
    return y, winner


def _max_backward(
    shape: tuple[int, int], size: int, stride: int, padding: int, winner: Maps, dy: Maps
) -> tuple[Maps]:
    return (
        overlap_add(lambda i: jnp.where(winner == i, dy, 0), shape, (size, size), stride, (padding, padding)),
    )


_max_pool.defvjp(_max_forward, _max_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3, 4))
def _sum_pool(x: Maps, shape: tuple[int, int], size: int, stride: int, padding: int) -> Maps:
    return total(taps(x, (size, size), stride, (padding, padding)))


def _sum_backward(
    shape: tuple[int, int], size: int, stride: int, padding: int, _: None, dy: Maps
) -> tuple[Maps]:
    return (overlap_add(lambda _: dy, shape, (size, size), stride, (padding, padding)),)


_sum_pool.defvjp(lambda *arguments: (_sum_pool(*arguments), None), _sum_backward)
