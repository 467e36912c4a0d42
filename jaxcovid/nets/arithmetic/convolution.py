"""Convolution and its gradients, each by the algorithm that suits the shape and the device.

On a CPU there are three: Winograd's for 3x3 kernels, a matrix product of the unfolded input, and XLA's own.
"""

import functools
import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from . import winograd
from .groups import Put, Take, over_groups
from .products import inner_products
from .windows import Kernel, Maps, Pair, on_cpu, output_size, overlap_add, pad, shifts

# Below these, Winograd's transforms cost more than its smaller matrix product saves. It takes more tiles
# to repay a kernel that is transformed on every call.
_WINOGRAD_CHANNELS = 32
_WINOGRAD_TILES = 16
_WINOGRAD_TILES_UNPREPARED = 128
# XLA's convolution loses a third on short rows, and many outputs repay the copy that unfolding makes.
_SMALL_MAP = 8 * 8
_UNFOLD_OUTPUTS = 128
# Fewer channels than this do not fill a vector register.
_VECTOR_CHANNELS = 8


def convolve(
    x: Maps, kernel: Kernel, stride: int, padding: Pair, spectrum: winograd.Spectrum | None = None
) -> Maps:
    """`lax.conv_general_dilated` for NHWC maps, with `padding` zeros at both ends of rows and columns.

    `spectrum` is `prepare_kernel(kernel, stride)`, for a kernel that is used many times.
    """
    output_size(x.shape, kernel.shape, stride, padding)
    if not on_cpu() or x.dtype != jnp.float32:
        return _native(x, kernel, stride, padding)
    if kernel.shape[:2] == x.shape[1:3] and padding == (0, 0):
        # A dense layer, such as VGG's fc6.
        x, kernel, spectrum = x.reshape(len(x), 1, 1, -1), kernel.reshape(1, 1, -1, kernel.shape[3]), None
    return _convolve(x, kernel, spectrum, stride, padding)


def prepare_kernel(kernel: Kernel, stride: int) -> winograd.Spectrum | None:
    """The part of the work that depends on the kernel alone, if there is any."""
    return winograd.transform_kernel(kernel) if on_cpu() and _winograd_kernel(kernel, stride) else None


def _winograd_kernel(kernel: Kernel, stride: int) -> bool:
    return kernel.shape[:2] == (3, 3) and stride == 1 and min(kernel.shape[2:]) >= _WINOGRAD_CHANNELS


def _winograd_pays(x: Maps, kernel: Kernel, stride: int, padding: Pair, prepared: bool = False) -> bool:
    size = output_size(x.shape, kernel.shape, stride, padding)
    tiles = len(x) * math.prod(winograd.tile_counts(size))
    enough = _WINOGRAD_TILES if prepared else _WINOGRAD_TILES_UNPREPARED
    return _winograd_kernel(kernel, stride) and tiles >= enough and min(size) >= winograd.TILE


def _unfolding_pays(x: Maps, kernel: Kernel, stride: int = 1) -> bool:
    area, pixels = math.prod(kernel.shape[:2]), math.prod(x.shape[1:3])
    # Given a kernel larger than the map, XLA swaps the two and becomes twenty times slower.
    return (
        area == 1
        or area >= pixels
        or (pixels <= _SMALL_MAP * stride**2 and kernel.shape[3] >= _UNFOLD_OUTPUTS)
    )


# Networks repeat a few shapes many times, and `jit` traces each shape once.
@functools.partial(jax.jit, static_argnums=(3, 4))
def _forward(x: Maps, kernel: Kernel, spectrum: winograd.Spectrum | None, stride: int, padding: Pair) -> Maps:
    if _winograd_pays(x, kernel, stride, padding, prepared=spectrum is not None):
        return winograd.convolve(
            x, winograd.transform_kernel(kernel) if spectrum is None else spectrum, padding
        )
    if _unfolding_pays(x, kernel, stride):
        y = _unfold(x, kernel, stride, padding) @ kernel.reshape(-1, kernel.shape[3])
        return y.reshape(len(x), *output_size(x.shape, kernel.shape, stride, padding), -1)
    return _native(x, kernel, stride, padding)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _backward(stride: int, padding: Pair, saved: tuple[Maps, Kernel], dy: Maps) -> tuple[Maps, Kernel, None]:
    x, kernel = saved
    return (
        _input_gradient(x, kernel, dy, stride, padding),
        _kernel_gradient(x, kernel, dy, stride, padding),
        None,
    )


_convolve = jax.custom_vjp(_forward, nondiff_argnums=(3, 4))
_convolve.defvjp(lambda x, kernel, *rest: (_forward(x, kernel, *rest), (x, kernel)), _backward)


def _input_gradient(x: Maps, kernel: Kernel, dy: Maps, stride: int, padding: Pair) -> Maps:
    rows, columns, inputs, outputs = kernel.shape
    if _winograd_pays(x, kernel, stride, padding) or (stride == 1 and not _unfolding_pays(dy, kernel)):
        flipped = kernel[::-1, ::-1].swapaxes(2, 3)
        return _forward(dy, flipped, None, 1, (rows - 1 - padding[0], columns - 1 - padding[1]))
    parts = (dy.reshape(-1, outputs) @ kernel.reshape(-1, outputs).T).reshape(*dy.shape[:3], -1, inputs)
    return overlap_add(
        lambda i: parts[:, :, :, i], (x.shape[1], x.shape[2]), (rows, columns), stride, padding
    )


def _kernel_gradient(x: Maps, kernel: Kernel, dy: Maps, stride: int, padding: Pair) -> Kernel:
    if _winograd_pays(x, kernel, stride, padding):
        return winograd.kernel_gradient(x, dy, padding)
    if _unfolding_pays(dy, kernel):
        unfolded = _unfold(x, kernel, stride, padding)
        return inner_products(unfolded, dy.reshape(len(unfolded), -1)).reshape(kernel.shape)
    if kernel.shape[2] < _VECTOR_CHANNELS:

        def step(total: Kernel, take: Take, _: Put) -> Kernel:
            unfolded = _unfold_planes(take(x), kernel, stride, padding)
            return total + (unfolded @ take(dy).reshape(unfolded.shape[1], -1)).reshape(kernel.shape)

        return over_groups(step, jnp.zeros_like(kernel), dy)
    return jax.linear_transpose(lambda k: _native(x, k, stride, padding), kernel)(dy)[0]


def _unfold(x: Maps, kernel: Kernel, stride: int, padding: Pair) -> Float[Array, "places window"]:
    """A row for each place that the kernel takes, holding what it sees there."""
    rows, columns = output_size(x.shape, kernel.shape, stride, padding)
    x = pad(x, (padding[0], padding[0]), (padding[1], padding[1]))
    x = jnp.stack(shifts(x, 2, kernel.shape[1], stride, columns), axis=3)
    x = jnp.stack(shifts(x, 1, kernel.shape[0], stride, rows), axis=3)
    return x.reshape(-1, math.prod(kernel.shape[:3]))


def _unfold_planes(x: Maps, kernel: Kernel, stride: int, padding: Pair) -> Float[Array, "window places"]:
    """The transpose of `_unfold`, which copies whole rows of pixels however few the channels are."""
    rows, columns = output_size(x.shape, kernel.shape, stride, padding)
    x = pad(x, (padding[0], padding[0]), (padding[1], padding[1])).transpose(3, 0, 1, 2)
    x = jnp.stack(shifts(x, 3, kernel.shape[1], stride, columns))
    x = jnp.stack(shifts(x, 3, kernel.shape[0], stride, rows))
    return x.reshape(math.prod(kernel.shape[:3]), -1)


def _native(x: Maps, kernel: Kernel, stride: int, padding: Pair) -> Maps:
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(side, side) for side in padding],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        # A GPU would otherwise round float32 to TF32's ten bits.
        precision=lax.Precision.HIGHEST if x.dtype == jnp.float32 else None,
    )
