"""ResNet (He et al. 2016), with a bottleneck's stride on its 3x3 convolution."""

from collections.abc import Iterator

from ..blocks import Chain, Residual
from ..layers import BatchNorm, Conv, GreyToColour, MaxPool


def resnet(depths: tuple[int, ...], bottleneck: bool) -> Iterator[Chain]:
    channels = 64
    yield Chain(
        GreyToColour(),
        Conv(3, channels, 7, stride=2, source="conv1"),
        BatchNorm(channels, relu=True, source="bn1"),
        MaxPool(3, 2, padding=1),
    )
    for level, depth in enumerate(depths):
        width = 64 * 2**level
        units = []
        for i in range(depth):
            stride = 2 if level > 0 and i == 0 else 1
            plan = [(width, 3, stride), (width, 3, 1)]
            if bottleneck:
                plan = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            units.append(_unit(f"layer{level + 1}.{i}", channels, plan, stride))
            channels = plan[-1][0]
        yield Chain(*units)


def _unit(name: str, inputs: int, plan: list[tuple[int, int, int]], stride: int) -> Residual:
    """`plan` holds each convolution's output channels, size and stride."""
    body, channels = [], inputs
    for i, (outputs, size, step) in enumerate(plan, start=1):
        conv = Conv(channels, outputs, size, stride=step, source=f"{name}.conv{i}")
        body.append(Chain(conv, BatchNorm(outputs, relu=i < len(plan), source=f"{name}.bn{i}")))
        channels = outputs
    shortcut = Chain()
    if stride > 1 or channels != inputs:
        shortcut = Chain(
            Conv(inputs, channels, stride=stride, source=f"{name}.downsample.0"),
            BatchNorm(channels, source=f"{name}.downsample.1"),
        )
    return Residual(Chain(*body), shortcut)
