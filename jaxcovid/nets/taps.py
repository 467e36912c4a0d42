"""Features pooled from the output of a stage."""

import math
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..numerics.linalg import matmul
from .arithmetic.windows import Maps

# Keeps the gradient of a root finite in a channel that does not vary.
_FLOOR = 1e-8


class Tap(NamedTuple):
    """A statistic of a stage's output in each cell of a grid. `key` is "<view>/<piece>"."""

    stage: str
    key: str
    grid: int = 1
    statistic: Literal["mean", "deviation", "covariance"] = "mean"

    def pool(self, output: jax.Array) -> jax.Array:
        """Cells overlap by a row where the sizes do not divide."""
        return _pool(as_maps(output), self.grid, self.statistic)


def in_square(output: Any) -> Maps:
    """A stage's output by position: maps as they are, or a transformer's tokens less the class's."""
    if output.ndim == 4:
        return output
    side = math.isqrt(output.shape[1] - 1)
    return output[:, 1:].reshape(len(output), side, side, -1)


def as_maps(output: Any) -> Maps:
    """What later layers read. Tokens are standardised, as a transformer's own layers take them."""
    return output if output.ndim == 4 else jax.nn.standardize(in_square(output), epsilon=1e-6)


@jax.jit(static_argnums=(1, 2))
def _pool(maps: Maps, grid: int, statistic: str) -> jax.Array:
    rows, columns = ([(i * n // grid, -(-(i + 1) * n // grid)) for i in range(grid)] for n in maps.shape[1:3])
    cells = [maps[:, a:b, c:d].astype(jnp.float32) for a, b in rows for c, d in columns]
    return jnp.concatenate([_STATISTICS[statistic](cell) for cell in cells], axis=1)


def _covariance(cell: Maps) -> jax.Array:
    """The signed root of each pair of channels' covariance, as in bilinear CNNs (Lin et al. 2015)."""
    channels = cell.shape[-1]
    centred = (cell - cell.mean((1, 2), keepdims=True)).reshape(len(cell), -1, channels)
    products = (matmul(centred.mT, centred) / centred.shape[1]).reshape(len(cell), -1)
    pairs = products[:, np.flatnonzero(np.tri(channels))]
    return pairs * jax.lax.rsqrt(jnp.abs(pairs) + _FLOOR)


_STATISTICS = {
    "mean": lambda cell: cell.mean((1, 2)),
    "deviation": lambda cell: jnp.sqrt(cell.var((1, 2)) + _FLOOR),
    "covariance": _covariance,
}
