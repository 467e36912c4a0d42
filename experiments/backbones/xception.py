"""Xception (Chollet 2017), as timm's `legacy_xception`."""

from collections.abc import Iterator
from itertools import pairwise

from jaxcovid.nets.blocks import Chain, Layer
from jaxcovid.nets.layers import BatchNorm, Conv, GreyToColour, MaxPool, Relu

from .layers import Depthwise, Sum


def xception() -> Iterator[Chain]:
    yield Chain(
        GreyToColour((0.5,) * 3, (0.5,) * 3),
        Conv(3, 32, 3, stride=2, padding=0, source="conv1"),
        BatchNorm(32, relu=True, source="bn1"),
        Conv(32, 64, 3, padding=0, source="conv2"),
        BatchNorm(64, relu=True, source="bn2"),
    )
    yield Chain(_block(1, 64, 128, 128))
    yield Chain(_block(2, 128, 256, 256))
    yield Chain(_block(3, 256, 728, 728), *(_block(number, 728, 728, 728, 728) for number in range(4, 12)))
    yield Chain(
        _block(12, 728, 728, 1024),
        _separable("conv3", "bn3", 1024, 1536),
        Relu(),
        _separable("conv4", "bn4", 1536, 2048),
        Relu(),
    )


def _separable(name: str, norm: str, inputs: int, outputs: int) -> Chain:
    return Chain(
        Depthwise(inputs, 1, f"{name}.conv1"),
        Conv(inputs, outputs, source=f"{name}.pointwise"),
        BatchNorm(outputs, source=norm),
    )


def _block(number: int, *widths: int) -> Sum:
    """A block that changes the width also halves the map."""
    name, layers = f"block{number}", list[Layer]()
    for step, pair in enumerate(pairwise(widths)):
        # The first block follows a ReLU, so its file numbers one layer fewer.
        position = 3 * step + (number > 1)
        layers += [Relu(), _separable(f"{name}.rep.{position}", f"{name}.rep.{position + 1}", *pair)]
    if widths[0] == widths[-1]:
        return Sum(Chain(*layers), Chain())
    skip = Conv(widths[0], widths[-1], stride=2, source=f"{name}.skip")
    return Sum(
        Chain(*layers, MaxPool(3, 2, padding=1)), Chain(skip, BatchNorm(widths[-1], source=f"{name}.skipbn"))
    )
