"""Feature pyramid attention (Li et al. 2018, arXiv:1805.10180), as Deep-CT-Net and Deep-CXR-Net use it."""

import jax
from flax import nnx

from .arithmetic.windows import Maps
from .blocks import Chain
from .layers import BatchNorm, Conv


class PyramidAttention(nnx.Module):
    """A pyramid's map multiplies a 1x1 convolution of the input, and a global-pooling branch is added.

    The pyramid reads the input reduced to `channels`: at DenseNet's 1,024 it would hold 174 million weights.
    """

    def __init__(self, in_channels: int, channels: int = 128, *, rngs: nnx.Rngs) -> None:
        def unit(inputs: int, size: int, stride: int = 1) -> Chain:
            conv = Conv(inputs, channels, size, stride=stride, rngs=rngs)
            return Chain(conv, BatchNorm(channels, relu=True))

        self.reduce = unit(in_channels, 1)
        self.down = nnx.List([unit(channels, size, stride=2) for size in (7, 5, 3)])
        self.across = nnx.List([unit(channels, size) for size in (7, 5, 3)])
        self.values = unit(in_channels, 1)
        self.context = Conv(in_channels, channels, bias=True, relu=True, rngs=rngs)

    def __call__(self, x: Maps) -> Maps:
        levels = [self.reduce(x)]
        for down in self.down:
            levels.append(down(levels[-1]))
        attention: Maps | float = 0.0
        for across, level, finer in reversed(list(zip(self.across, levels[1:], levels, strict=False))):
            attention = jax.image.resize(across(level) + attention, finer.shape, "bilinear")
        return attention * self.values(x) + self.context(x.mean((1, 2), keepdims=True))
