"""VGG (Simonyan and Zisserman 2015). fc6 and fc7 are convolutions, as in timm."""

from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from flax import nnx

from ..arithmetic.windows import Maps
from ..blocks import Chain, Layer
from ..layers import Conv, GreyToColour, MaxPool, Relu

_FC6_SIZE = 7


class Enlarge(nnx.Module):
    """Bring the maps of a small image up to fc6's size, by adaptive average pooling as timm does."""

    def __call__(self, x: Maps) -> Maps:
        for axis in (1, 2):
            if (length := x.shape[axis]) < _FC6_SIZE:
                # Each output averages one or two neighbours.
                first = np.arange(_FC6_SIZE) * length // _FC6_SIZE
                last = (np.arange(1, _FC6_SIZE + 1) * length - 1) // _FC6_SIZE
                x = (jnp.take(x, first, axis) + jnp.take(x, last, axis)) / 2
        return x


def vgg(depths: tuple[int, ...]) -> Iterator[Chain]:
    channels, position = 3, 0
    for depth, width in zip(depths, (64, 128, 256, 512, 512), strict=True):
        layers: list[Layer] = [GreyToColour()] if position == 0 else []
        for _ in range(depth):
            layers.append(Conv(channels, width, 3, bias=True, relu=True, source=f"features.{position}"))
            # The file numbers ReLUs and poolings too.
            channels, position = width, position + 2
        position += 1
        yield Chain(*layers, MaxPool(2, 2))
    fc6 = Conv(channels, 4096, _FC6_SIZE, padding=0, bias=True, relu=True, source="pre_logits.fc1")
    yield Chain(Enlarge(), fc6)
    yield Chain(Conv(4096, 4096, bias=True, source="pre_logits.fc2"))
    yield Chain(Relu())
