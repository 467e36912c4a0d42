"""SqueezeNet 1.1 (Iandola et al. 2016). It ends in conv10, whose mean is the paper's pool10."""

from collections.abc import Iterator

from jaxcovid.nets.blocks import Branches, Chain
from jaxcovid.nets.layers import Conv, GreyToColour

from .layers import CeilingPool


def squeezenet() -> Iterator[Chain]:
    first = Conv(3, 64, 3, stride=2, padding=0, bias=True, relu=True, source="features.0")
    yield Chain(GreyToColour(), first)
    yield Chain(CeilingPool(), _fire(3, 64, 16), _fire(4, 128, 16))
    yield Chain(CeilingPool(), _fire(6, 128, 32), _fire(7, 256, 32))
    yield Chain(CeilingPool(), _fire(9, 256, 48), _fire(10, 384, 48))
    conv10 = Conv(512, 1000, bias=True, relu=True, source="classifier.1")
    yield Chain(_fire(11, 384, 64), _fire(12, 512, 64), conv10)


def _fire(position: int, inputs: int, squeezed: int) -> Chain:
    def conv(name: str, inputs: int, outputs: int, size: int) -> Conv:
        return Conv(inputs, outputs, size, bias=True, relu=True, source=f"features.{position}.{name}")

    expansions = (conv(f"expand{size}x{size}", squeezed, 4 * squeezed, size) for size in (1, 3))
    return Chain(conv("squeeze", inputs, squeezed, 1), Branches(*expansions))
