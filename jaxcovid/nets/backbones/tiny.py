"""A small untrained backbone, for tests and demonstrations. Its maps have DenseNet's sizes."""

from collections.abc import Iterator

from ..blocks import Chain
from ..layers import BatchNorm, Conv, GreyToColour


def tiny() -> Iterator[Chain]:
    def unit(name: str, inputs: int, outputs: int, size: int, stride: int) -> Chain:
        return Chain(
            Conv(inputs, outputs, size, stride=stride, source=f"{name}.conv"),
            BatchNorm(outputs, relu=True, source=f"{name}.norm"),
        )

    yield Chain(GreyToColour((0.5,), (0.25,)), unit("stem", 1, 16, 5, 4))
    yield unit("block1", 16, 16, 1, 1)
    yield unit("block2", 16, 32, 3, 2)
    yield unit("block3", 32, 48, 3, 2)
    yield unit("block4", 48, 64, 3, 2)
