"""The layers that only these networks need."""

import jax.numpy as jnp
import numpy as np
from flax import nnx

from jaxcovid.nets.arithmetic.pooling import average_pool, max_pool
from jaxcovid.nets.arithmetic.windows import Maps, pad, taps, total
from jaxcovid.nets.blocks import Layer
from jaxcovid.nets.layers import Conv


class Depthwise(Conv):
    """A 3x3 kernel for each channel. As shifted slices, it is far quicker on a CPU than XLA's own."""

    def __init__(self, channels: int, stride: int, source: str) -> None:
        super().__init__(1, channels, 3, stride=stride, source=source)

    def __call__(self, x: Maps) -> Maps:
        kernel = self.kernel.get_value().astype(x.dtype).reshape(9, -1)
        seen = taps(x, (3, 3), self.stride, self.padding)
        return self.finish(total([shifted * kernel[place] for place, shifted in enumerate(seen)]))


class CeilingPool(nnx.Module):
    """Max pooling with a stride of 2, whose last window may hang over the edge. It follows a ReLU."""

    def __init__(self, size: int = 3) -> None:
        self.size = size

    def __call__(self, x: Maps) -> Maps:
        rows, columns = ((length - self.size) % 2 for length in x.shape[1:3])
        return max_pool(pad(x, (0, rows), (0, columns)), self.size, 2, 0)


class NeighbourMean(nnx.Module):
    """The mean of the 3x3 neighbours that lie inside the map."""

    def __call__(self, x: Maps) -> Maps:
        rows, columns = (np.convolve(np.ones(length), np.ones(3))[1:-1] for length in x.shape[1:3])
        return average_pool(x, 3, 1, 1) * jnp.asarray(9 / np.outer(rows, columns)[..., None], x.dtype)


class Sum(nnx.Module):
    """shortcut(x) + scale * body(x), with no ReLU after it."""

    def __init__(self, body: Layer, shortcut: Layer, scale: float = 1.0) -> None:
        self.body, self.shortcut, self.scale = body, shortcut, scale

    def __call__(self, x: Maps) -> Maps:
        return self.shortcut(x) + self.scale * self.body(x)
