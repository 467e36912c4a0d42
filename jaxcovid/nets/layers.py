"""The layers that every network is made of. Each computes in the dtype of its input; weights stay float32."""

from typing import Any, ClassVar

import jax
import numpy as np
from flax import nnx

from .arithmetic.convolution import convolve
from .arithmetic.moments import Moments, moments, normalise
from .arithmetic.pooling import average_pool, max_pool
from .arithmetic.windows import Maps, Pair

# The weight of the old statistics in each update: PyTorch's 0.1.
MOMENTUM = 0.9


def _blank(*shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, np.float32)


class Weighted(nnx.Module):
    """`source` is the layer's name in a weights file, and `TENSORS` gives each of its weights' names."""

    TENSORS: ClassVar[dict[str, str]]
    source: str


class Conv(Weighted):
    """Convolution, then an optional bias and ReLU. `padding` defaults to half the kernel on each side.

    With `rngs` the kernel gets He's initialisation. Without, it is abstract until weights are loaded.
    """

    TENSORS: ClassVar = {"kernel": "weight", "bias": "bias"}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        size: int | Pair = 1,
        *,
        stride: int = 1,
        padding: int | None = None,
        bias: bool = False,
        relu: bool = False,
        source: str = "",
        rngs: nnx.Rngs | None = None,
    ) -> None:
        rows, columns = (size, size) if isinstance(size, int) else size
        shape = (rows, columns, in_channels, out_channels)
        self.stride = stride
        self.padding = (rows // 2, columns // 2) if padding is None else (padding, padding)
        self.relu = relu
        self.source = source
        self.kernel: nnx.Param = nnx.Param(
            _blank(*shape) if rngs is None else he_normal(_generator(rngs), shape)
        )
        self.bias = nnx.Param(np.zeros(out_channels, np.float32)) if bias else None
        # The kernel as Winograd's algorithm takes it, once `for_inference` has worked that out.
        self.spectrum: nnx.Variable | None = None

    def __call__(self, x: Maps) -> Maps:
        spectrum = None if self.spectrum is None else self.spectrum.get_value()
        return self.finish(
            convolve(x, self.kernel.get_value().astype(x.dtype), self.stride, self.padding, spectrum)
        )

    def finish(self, y: Maps) -> Maps:
        if self.bias is not None:
            y = y + self.bias.get_value().astype(y.dtype)
        return jax.nn.relu(y) if self.relu else y


def _generator(rngs: nnx.Rngs) -> np.random.Generator:
    # JAX would compile a program for every shape of kernel that it draws.
    return np.random.default_rng(np.asarray(jax.random.key_data(rngs.params())))


def he_normal(generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return generator.standard_normal(shape, np.float32) * np.float32(np.sqrt(2 / np.prod(shape[:-1])))


class BatchNorm(Weighted):
    """Batch normalisation of the last axis as PyTorch does it, then an optional ReLU."""

    TENSORS: ClassVar = {"scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}

    def __init__(self, channels: int, *, relu: bool = False, epsilon: float = 1e-5, source: str = "") -> None:
        self.relu = relu
        self.epsilon = epsilon
        self.source = source
        # `train()` and `eval()` set this.
        self.use_running_average = False
        self.scale: nnx.Param = nnx.Param(np.ones(channels, np.float32))
        self.bias: nnx.Param = nnx.Param(np.zeros(channels, np.float32))
        self.mean: nnx.BatchStat = nnx.BatchStat(np.zeros(channels, np.float32))
        self.var: nnx.BatchStat = nnx.BatchStat(np.ones(channels, np.float32))

    def __call__(self, x: Maps) -> Maps:
        statistics = self.mean.get_value(), self.var.get_value()
        if not self.use_running_average:
            statistics = moments(x)
            self.observe(statistics, x.size // x.shape[-1])
        y = normalise(x, statistics, self.scale.get_value(), self.bias.get_value(), self.epsilon)
        return jax.nn.relu(y) if self.relu else y

    def observe(self, statistics: Moments, count: int) -> None:
        """Move the running statistics towards those of a batch with `count` values in each channel."""
        mean, var = jax.lax.stop_gradient(statistics)
        unbiased = var * (count / max(count - 1, 1))
        for running, value in ((self.mean, mean), (self.var, unbiased)):
            running.set_value(MOMENTUM * running.get_value() + (1 - MOMENTUM) * value)


class Relu(nnx.Module):
    def __call__(self, x: Maps) -> Maps:
        return jax.nn.relu(x)


class MaxPool(nnx.Module):
    def __init__(self, size: int, stride: int, padding: int = 0) -> None:
        self.size, self.stride, self.padding = size, stride, padding

    def __call__(self, x: Maps) -> Maps:
        return max_pool(x, self.size, self.stride, self.padding)


class AveragePool(nnx.Module):
    """The padding counts as zeros."""

    def __init__(self, size: int, stride: int, padding: int = 0) -> None:
        self.size, self.stride, self.padding = size, stride, padding

    def __call__(self, x: Maps) -> Maps:
        return average_pool(x, self.size, self.stride, self.padding)


class GreyToColour(nnx.Module):
    """Repeat a grey channel, and standardise each copy as the weights expect. The default is ImageNet's."""

    def __init__(
        self,
        mean: tuple[float, ...] = (0.485, 0.456, 0.406),
        deviation: tuple[float, ...] = (0.229, 0.224, 0.225),
    ) -> None:
        self.mean, self.deviation = mean, deviation

    def __call__(self, x: Maps) -> Maps:
        return ((x - np.array(self.mean, np.float32)) / np.array(self.deviation, np.float32)).astype(x.dtype)
