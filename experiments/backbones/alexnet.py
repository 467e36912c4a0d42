"""AlexNet (Krizhevsky 2014), as torchvision has it. It takes images of 224 pixels."""

from collections.abc import Iterator

from jaxcovid.nets.blocks import Chain
from jaxcovid.nets.layers import Conv, GreyToColour, MaxPool, Relu


def alexnet() -> Iterator[Chain]:
    def conv(position: int, inputs: int, outputs: int, size: int) -> Conv:
        return Conv(inputs, outputs, size, bias=True, relu=True, source=f"features.{position}")

    first = Conv(3, 64, 11, stride=4, padding=2, bias=True, relu=True, source="features.0")
    yield Chain(GreyToColour(), first, MaxPool(3, 2))
    yield Chain(conv(3, 64, 192, 5), MaxPool(3, 2))
    yield Chain(conv(6, 192, 384, 3))
    yield Chain(conv(8, 384, 256, 3))
    yield Chain(conv(10, 256, 256, 3), MaxPool(3, 2))
    yield Chain(Conv(256, 4096, 6, padding=0, bias=True, relu=True, source="classifier.1"))
    yield Chain(Conv(4096, 4096, bias=True, source="classifier.4"))
    yield Chain(Relu())
