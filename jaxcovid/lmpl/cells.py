"""The cell table: which cells hold samples, their majority labels, and the samples' virtual labels.

With plane outputs f, a point's distance from the cell with signs s is Σ_h max(0, -s_h f_h). It is zero in
the point's own cell, and a point in an empty cell takes the label of the nearest occupied one.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ..numerics.linalg import matmul

# A virtual label is one of these, or the side (-1 or +1) on which alone a normal sample is right.
POSITIVE_DONT_CARE = 0
NEGATIVE_DONT_CARE = 2

MOST_CELLS = 2048
_CHUNK = 64


class CellTable(NamedTuple):
    """The occupied cells, heaviest first, then unused rows. Of two equally near, the first counts."""

    signs: Int[Array, "cells planes"]
    """The side of each plane that the cell is on; zero for a plane that does not bound it."""
    labels: Int[Array, " cells"]
    """The class with the most weight in the cell; -1 in an unused row."""


def cell_table(
    outputs: Float[Array, "n planes"],
    live: Bool[Array, " planes"],
    labels: Int[Array, " n"],
    weights: Float[Array, " n"],
    classes: int,
) -> CellTable:
    """Group the samples by the sides of the live planes that they lie on, and let each group vote.

    Past `MOST_CELLS` the lightest cells count as empty, which keeps the work linear in the samples.
    """
    n, planes = outputs.shape
    positive = (outputs > 0) & live
    bits = jnp.pad(positive, ((0, 0), (0, -planes % 32))).reshape(n, -1, 32)
    words = (bits.astype(jnp.uint32) << jnp.arange(32, dtype=jnp.uint32)).sum(-1, dtype=jnp.uint32)
    order = jnp.lexsort(words.T)
    cell = jnp.cumsum((words[order] != jnp.roll(words[order], 1, axis=0)).any(1).at[0].set(False))
    votes = jnp.zeros((n, classes), weights.dtype).at[cell, labels[order]].add(weights[order])
    member = jnp.zeros(n, order.dtype).at[cell].max(order)
    return _elect(jnp.where(positive[member], 1, -1) * live, votes, min(n, 2**planes, MOST_CELLS))


def merged_table(
    outputs: Float[Array, "n planes"],
    signs: Int[Array, "cells planes"],
    labels: Int[Array, " n"],
    weights: Float[Array, " n"],
    classes: int,
) -> CellTable:
    """The table for given unions of cells, each bounded by a few planes. A sample votes in the nearest.

    Dozens of planes cut the samples into cells of one or two, whose votes only repeat the labels' noise.
    """
    # A cell that no plane bounds would swallow every sample.
    cell = jnp.where(signs.any(1), distances(outputs, signs), jnp.inf).argmin(1)
    return _elect(
        signs, jnp.zeros((len(signs), classes), weights.dtype).at[cell, labels].add(weights), len(signs)
    )


def _elect(signs: Int[Array, "all planes"], votes: Float[Array, "all classes"], capacity: int) -> CellTable:
    mass, kept = jax.lax.top_k(votes.sum(1).astype(jnp.float32), capacity)
    majority = jnp.where(mass > 0, votes[kept].argmax(1), -1)
    return CellTable((signs[kept] * (mass > 0)[:, None]).astype(jnp.int8), majority.astype(jnp.int32))


def distances(
    outputs: Float[Array, "n planes"], signs: Int[Array, "cells planes"]
) -> Float[Array, "n cells"]:
    """A sum of terms that are never negative, so that a point's own cell is at exactly zero."""
    sides = jnp.concatenate([signs < 0, signs > 0], axis=1).astype(outputs.dtype)
    return matmul(jax.nn.relu(jnp.concatenate([outputs, -outputs], axis=1)), sides.T)


def nearest_labels(
    outputs: Float[Array, "n planes"], table: CellTable, allowed: Bool[Array, "choices cells"]
) -> Int[Array, "choices n"]:
    """For each set of allowed cells, the label of the nearest. Unused rows of the table cost no time."""
    size = min(_CHUNK, len(table.labels))

    def visit(chunk: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        signs, labels, usable = (
            jax.lax.dynamic_slice_in_dim(array, chunk * size, size) for array in (*table, allowed.T)
        )
        far = jnp.where((usable.T & (labels >= 0))[:, None], distances(outputs, signs), jnp.inf)
        least, label = far.min(2), labels[far.argmin(2)]
        return jnp.minimum(least, best[0]), jnp.where(least < best[0], label, best[1])

    shape = len(allowed), len(outputs)
    start = jnp.full(shape, jnp.inf, outputs.dtype), jnp.full(shape, -1, jnp.int32)
    return jax.lax.fori_loop(0, -(-(table.labels >= 0).sum() // size), visit, start)[1]


def virtual_labels(
    outputs: Float[Array, "n planes"], table: CellTable, plane: Int[Array, ""], labels: Int[Array, " n"]
) -> Int[Array, " n"]:
    """Force one plane's output far to each side, and see on which each sample is classified rightly."""
    allowed = (table.signs[:, plane] != jnp.array([[1], [-1]])) & (table.labels >= 0)
    # If one side has no cell, forcing the output there takes a sample equally far from them all.
    allowed |= ~allowed.any(1, keepdims=True)
    below, above = nearest_labels(outputs.at[:, plane].set(0), table, allowed) == labels
    return jnp.where(below | above, above.astype(jnp.int8) - below, NEGATIVE_DONT_CARE).astype(jnp.int8)
