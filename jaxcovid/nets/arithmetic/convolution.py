"""Convolution, by the algorithm that suits the shape and the device."""

from jax import lax

from jaxcovid.nets.arithmetic.windows import Kernel, Maps, Pair, output_size


def convolve(x: Maps, kernel: Kernel, stride: int, padding: Pair) -> Maps:
    output_size(x.shape, kernel.shape, stride, padding)
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(side, side) for side in padding],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=lax.Precision.HIGHEST if x.dtype == "float32" else None,
    )
