"""Maximum and average pooling."""

import numpy as np
from jax import lax

from jaxcovid.nets.arithmetic.windows import Maps, output_size


def max_pool(x: Maps, size: int, stride: int, padding: int) -> Maps:
    output_size(x.shape, (size, size), stride, (padding, padding))
    pads = [(0, 0), (padding, padding), (padding, padding), (0, 0)]
    return lax.reduce_window(
        x, np.array(-np.inf, x.dtype), lax.max, (1, size, size, 1), (1, stride, stride, 1), pads
    )


def average_pool(x: Maps, size: int, stride: int, padding: int) -> Maps:
    output_size(x.shape, (size, size), stride, (padding, padding))
    pads = [(0, 0), (padding, padding), (padding, padding), (0, 0)]
    return (
        lax.reduce_window(x, np.array(0, x.dtype), lax.add, (1, size, size, 1), (1, stride, stride, 1), pads)
        / size**2
    )
