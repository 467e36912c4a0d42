"""ShuffleNet V2 at width 1.0 (Ma et al. 2018). torchvision has no V1."""

from collections.abc import Iterator

import jax.numpy as jnp
from flax import nnx

from jaxcovid.nets.arithmetic.windows import Maps
from jaxcovid.nets.blocks import Chain
from jaxcovid.nets.layers import BatchNorm, Conv, GreyToColour, MaxPool

from .layers import Depthwise


class Shuffle(nnx.Module):
    """Two branches, with their channels interleaved. With no `left`, each takes half of the input."""

    def __init__(self, left: Chain | None, right: Chain) -> None:
        self.left, self.right = left, right

    def __call__(self, x: Maps) -> Maps:
        left, right = jnp.split(x, 2, axis=-1) if self.left is None else (self.left(x), x)
        return jnp.stack([left, self.right(right)], axis=-1).reshape(*left.shape[:3], -1)


def shufflenet() -> Iterator[Chain]:
    yield Chain(GreyToColour(), _conv("conv1", 0, 3, 24, size=3, stride=2))
    yield Chain(MaxPool(3, 2, padding=1))
    yield _stage("stage2", 24, 116, depth=4)
    yield _stage("stage3", 116, 232, depth=8)
    yield Chain(_stage("stage4", 232, 464, depth=4), _conv("conv5", 0, 464, 1024))


def _conv(name: str, position: int, inputs: int, outputs: int, size: int = 1, stride: int = 1) -> Chain:
    return Chain(
        Conv(inputs, outputs, size, stride=stride, source=f"{name}.{position}"),
        BatchNorm(outputs, relu=True, source=f"{name}.{position + 1}"),
    )


def _separable(name: str, position: int, inputs: int, outputs: int, stride: int) -> Chain:
    return Chain(
        Depthwise(inputs, stride, f"{name}.{position}"),
        BatchNorm(inputs, source=f"{name}.{position + 1}"),
        _conv(name, position + 2, inputs, outputs),
    )


def _stage(name: str, inputs: int, outputs: int, depth: int) -> Chain:
    half = outputs // 2

    def right(number: int, inputs: int, stride: int) -> Chain:
        branch = f"{name}.{number}.branch2"
        return Chain(_conv(branch, 0, inputs, half), _separable(branch, 3, half, half, stride))

    first = Shuffle(_separable(f"{name}.0.branch1", 0, inputs, half, 2), right(0, inputs, 2))
    return Chain(first, *(Shuffle(None, right(number, half, 1)) for number in range(1, depth)))
