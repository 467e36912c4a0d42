"""DenseNet (Huang et al. 2017)."""

from collections.abc import Iterator

from ..blocks import Chain, DenseBlock
from ..layers import AveragePool, BatchNorm, Conv, GreyToColour, MaxPool


def densenet(depths: tuple[int, ...], growth: int) -> Iterator[Chain]:
    channels = 2 * growth
    yield Chain(
        GreyToColour(),
        Conv(3, channels, 7, stride=2, source="features.conv0"),
        BatchNorm(channels, relu=True, source="features.norm0"),
        MaxPool(3, 2, padding=1),
    )
    for number, depth in enumerate(depths, start=1):
        prefix = f"features.denseblock{number}.denselayer"
        block = DenseBlock(*(_layer(f"{prefix}{i + 1}", channels + i * growth, growth) for i in range(depth)))
        channels += depth * growth
        if number == len(depths):
            yield Chain(block, BatchNorm(channels, relu=True, source="features.norm5"))
            return
        yield Chain(block)
        yield Chain(
            BatchNorm(channels, relu=True, source=f"features.transition{number}.norm"),
            # The paper pools last. Both are linear, so the order changes only the work: this is a quarter.
            AveragePool(2, 2),
            Conv(channels, channels // 2, source=f"features.transition{number}.conv"),
        )
        channels //= 2


def _layer(name: str, channels: int, growth: int) -> Chain:
    return Chain(
        BatchNorm(channels, relu=True, source=f"{name}.norm1"),
        Conv(channels, 4 * growth, source=f"{name}.conv1"),
        BatchNorm(4 * growth, relu=True, source=f"{name}.norm2"),
        Conv(4 * growth, growth, 3, source=f"{name}.conv2"),
    )
