"""Padding and chunking on the host, so that data sets of similar size share one compiled program."""

from collections.abc import Callable, Iterator

import jax
import numpy as np

CHUNK = 2048


def padded_size(rows: int) -> int:
    """A power of two up to 1,024 rows, where padding costs less than compiling; then at most an eighth more."""
    if rows <= 1024:
        return max(64, 1 << (rows - 1).bit_length())
    step = max(256, 1 << (rows.bit_length() - 4))
    return -(-rows // step) * step


def pad(array: np.ndarray, rows: int, dtype: np.typing.DTypeLike | None = None) -> np.ndarray:
    """A copy with rows of zeros added, aligned so that JAX can use it on a CPU without another copy."""
    kind = np.dtype(dtype or array.dtype)
    size = rows * int(np.prod(array.shape[1:])) * kind.itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    result = memory[start : start + size].view(kind).reshape(rows, *array.shape[1:])
    result[: len(array)] = array
    return result


def chunks(rows: int) -> Iterator[tuple[slice, int]]:
    """Slices that cover the rows, each with the one size that all of them are padded to."""
    size = min(padded_size(rows), CHUNK if rows > 2 * CHUNK else CHUNK // 4)
    return ((slice(start, start + size), size) for start in range(0, rows, size))


def map_rows(
    function: Callable[..., jax.Array], *arrays: np.ndarray, dtype: np.typing.DTypeLike
) -> np.ndarray:
    """Apply a row-wise function in bounded memory and in the given type, whatever JAX's own setting."""
    rows = len(arrays[0])
    with jax.enable_x64(np.dtype(dtype) == np.float64):
        parts = [
            np.asarray(function(*(pad(array[part], size, dtype) for array in arrays)))
            for part, size in chunks(rows)
        ]
    return np.concatenate(parts)[:rows]
