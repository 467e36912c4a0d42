"""InceptionV3 (Szegedy et al. 2016), without its auxiliary classifier."""

from collections.abc import Iterator

from ..arithmetic.windows import Pair
from ..blocks import Branches, Chain, Layer
from ..layers import AveragePool, BatchNorm, Conv, GreyToColour, MaxPool

_ROW, _COLUMN = (1, 7), (7, 1)


def inception_v3() -> Iterator[Layer]:
    yield Chain(
        GreyToColour((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
        unit("Conv2d_1a_3x3", 3, 32, 3, stride=2, padding=0),
        unit("Conv2d_2a_3x3", 32, 32, 3, padding=0),
        unit("Conv2d_2b_3x3", 32, 64, 3),
        MaxPool(3, 2),
        unit("Conv2d_3b_1x1", 64, 80),
        unit("Conv2d_4a_3x3", 80, 192, 3, padding=0),
        MaxPool(3, 2),
    )
    yield _mixed5("Mixed_5b", 192, pooled=32)
    yield _mixed5("Mixed_5c", 256, pooled=64)
    yield _mixed5("Mixed_5d", 288, pooled=64)
    yield Branches(
        unit("Mixed_6a.branch3x3", 288, 384, 3, stride=2, padding=0),
        tower("Mixed_6a.branch3x3dbl_", 288, (64, 1), (96, 3), (96, 3), halve=True),
        MaxPool(3, 2),
    )
    for letter, width in zip("bcde", (128, 160, 160, 192), strict=True):
        yield _mixed6(f"Mixed_6{letter}", width)
    yield Branches(
        tower("Mixed_7a.branch3x3_", 768, (192, 1), (320, 3), halve=True),
        tower("Mixed_7a.branch7x7x3_", 768, (192, 1), (192, _ROW), (192, _COLUMN), (192, 3), halve=True),
        MaxPool(3, 2),
    )
    yield _mixed7("Mixed_7b", 1280)
    yield _mixed7("Mixed_7c", 2048)


def unit(
    name: str, inputs: int, outputs: int, size: int | Pair = 1, stride: int = 1, padding: int | None = None
) -> Chain:
    conv = Conv(inputs, outputs, size, stride=stride, padding=padding, source=f"{name}.conv")
    return Chain(conv, _norm(name, outputs))


def _norm(name: str, channels: int) -> BatchNorm:
    return BatchNorm(channels, relu=True, epsilon=1e-3, source=f"{name}.bn")


def tower(
    name: str, inputs: int, *plan: tuple[int, int | Pair], halve: bool = False, first: int = 1
) -> Chain:
    """Units of the given channels and sizes, numbered from `first`. With `halve`, the last halves the map."""
    units = []
    for i, (outputs, size) in enumerate(plan):
        stride, padding = (2, 0) if halve and i == len(plan) - 1 else (1, None)
        units.append(unit(f"{name}{first + i}", inputs, outputs, size, stride, padding))
        inputs = outputs
    return Chain(*units)


def _pooled(name: str, inputs: int, outputs: int) -> Chain:
    # The paper pools first. Both are linear, so the order changes only the work: this pools fewer channels.
    conv = Conv(inputs, outputs, source=f"{name}.branch_pool.conv")
    return Chain(conv, AveragePool(3, 1, padding=1), _norm(f"{name}.branch_pool", outputs))


def _mixed5(name: str, inputs: int, pooled: int) -> Branches:
    return Branches(
        unit(f"{name}.branch1x1", inputs, 64),
        tower(f"{name}.branch5x5_", inputs, (48, 1), (64, 5)),
        tower(f"{name}.branch3x3dbl_", inputs, (64, 1), (96, 3), (96, 3)),
        _pooled(name, inputs, pooled),
    )


def _mixed6(name: str, width: int) -> Branches:
    twice = (width, 1), (width, _COLUMN), (width, _ROW), (width, _COLUMN), (192, _ROW)
    return Branches(
        unit(f"{name}.branch1x1", 768, 192),
        tower(f"{name}.branch7x7_", 768, (width, 1), (width, _ROW), (192, _COLUMN)),
        tower(f"{name}.branch7x7dbl_", 768, *twice),
        _pooled(name, 768, 192),
    )


def _mixed7(name: str, inputs: int) -> Branches:
    def fork(prefix: str) -> Branches:
        return Branches(unit(f"{prefix}a", 384, 384, (1, 3)), unit(f"{prefix}b", 384, 384, (3, 1)))

    return Branches(
        unit(f"{name}.branch1x1", inputs, 320),
        Chain(tower(f"{name}.branch3x3_", inputs, (384, 1)), fork(f"{name}.branch3x3_2")),
        Chain(tower(f"{name}.branch3x3dbl_", inputs, (448, 1), (384, 3)), fork(f"{name}.branch3x3dbl_3")),
        _pooled(name, inputs, 192),
    )
