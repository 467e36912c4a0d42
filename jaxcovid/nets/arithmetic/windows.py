"""The geometry of a sliding window, shared by convolution and pooling."""

from jaxtyping import Array, Float

from jaxcovid.errors import UsageError

Maps = Float[Array, "batch height width channels"]
Kernel = Float[Array, "rows columns inputs outputs"]
Pair = tuple[int, int]


def output_size(shape: tuple[int, ...], window: tuple[int, ...], stride: int, padding: Pair) -> Pair:
    """How many places a window takes, down and across maps of `shape`."""
    height, width = ((shape[1 + i] + 2 * padding[i] - window[i]) // stride + 1 for i in range(2))
    if min(height, width) < 1:
        raise UsageError("The images are too small for this backbone; use a larger image size.")
    return height, width
