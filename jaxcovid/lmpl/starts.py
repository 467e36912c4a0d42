"""Where the planes begin. A start gives each plane its first virtual labels, and its QP does the rest."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..numerics.linalg import divide, matmul
from .space import Space, times

_LLOYD_STEPS = 12
_POWER_STEPS = 10


class Start(NamedTuple):
    sides: Int[Array, "planes n"]
    """-1 or +1 for the samples that a plane first separates, and zero for the rest."""
    members: Bool[Array, "n clusters"]
    """The cluster of each sample."""
    borders: Int[Array, "clusters planes"]
    """The side of each of its own planes that a cluster is on."""
    exposed: Bool[Array, " clusters"]
    """Whether some cluster of another class shares no plane with this one."""

    def cell_signs(self, outputs: Float[Array, "n planes"]) -> Int[Array, "clusters planes"]:
        """Each cluster's merged cell: inside its own planes and, if exposed, all that do not cut it."""
        above = matmul(self.members.T.astype(jnp.float32), (outputs > 0).astype(jnp.float32))
        unanimous = (above > 0).astype(jnp.int8) - (above < self.members.sum(0)[:, None])
        return jnp.where(self.borders != 0, self.borders, unanimous * self.exposed[:, None])


def _to_centres(space: Space, shares: Float[Array, "n centres"]) -> Float[Array, "n centres"]:
    """Squared distances to weighted means of the samples; infinite for a mean of none."""
    mass = shares.sum(0)
    shares = divide(shares, mass)
    products = times(space, shares)
    squares = space.diagonal()[:, None] - 2 * products + (shares * products).sum(0)
    return jnp.where(mass > 0, jnp.maximum(squares, 0), jnp.inf)


def _k_means(
    space: Space, labels: Array, weights: Array, count: Array, key: PRNGKeyArray, classes: int, most: int
) -> tuple[Int[Array, " n"], Float[Array, "n clusters"]]:
    """Split every class at once, from k-means++ seeds. Cluster i belongs to class i // most."""
    n, index = len(labels), jnp.arange(classes * most)
    own = labels[:, None] == jnp.arange(classes)
    # Exponential races make a weighted draw an arg max.
    races = jax.random.exponential(key, (most, n), jnp.float32)

    def seed(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        cluster, nearest = state
        chance = weights * jnp.where(step == 0, 1, nearest) / races[step]
        chosen = jnp.where(own, chance[:, None], -1).argmax(0)
        squares = _to_centres(space, (jnp.arange(n)[:, None] == chosen).astype(weights.dtype))[
            jnp.arange(n), labels
        ]
        return jnp.where(squares < nearest, labels * most + step, cluster), jnp.minimum(squares, nearest)

    def lloyd(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        squares = _to_centres(space, (state[0][:, None] == index) * weights[:, None])
        cluster = jnp.where(labels[:, None] == index // most, squares, jnp.inf).argmin(1)
        return cluster.astype(labels.dtype), squares

    cluster, _ = jax.lax.fori_loop(
        jnp.int32(0), count, seed, (labels * most, jnp.full_like(weights, jnp.inf))
    )
    start = cluster, jnp.zeros((n, len(index)), weights.dtype)
    return jax.lax.fori_loop(0, jnp.where(count > 1, _LLOYD_STEPS, 1), lloyd, start)


@partial(jax.jit, static_argnames=("classes", "most"))
def cluster_start(
    space: Space,
    labels: Int[Array, " n"],
    weights: Float[Array, " n"],
    count: Int[Array, ""] | int,
    key: PRNGKeyArray,
    classes: int,
    most: int,
) -> Start:
    """Split each class into `count` clusters, with a plane between neighbours of different classes.

    Only `most`, the largest count, fixes the shapes, so one compiled program serves every smaller count.
    """
    labels, count = labels.astype(jnp.int32), jnp.asarray(count, jnp.int32)
    cluster, squares = _k_means(space, labels, weights, count, key, classes, most)
    index = jnp.arange(classes * most)
    members = (cluster[:, None] == index) & (weights > 0)[:, None]
    present = members.any(0)
    rivals = (index[:, None] // most != index // most) & present[:, None] & present

    # Two clusters are neighbours if one is the nearest rival of any sample in the other.
    nearest = jnp.where(rivals[cluster], squares, jnp.inf).argmin(1)
    votes = jnp.zeros(rivals.shape, jnp.float32).at[cluster, nearest].add((weights > 0).astype(jnp.float32))
    priority = jnp.triu((votes + votes.T + (count == 1)) * rivals)
    pairs = classes * (classes - 1) // 2 * most**2
    priority, chosen = jax.lax.top_k(
        priority.ravel(), min(pairs, max(4 * len(index), 256 if classes > 4 else 0))
    )
    below, above = (
        jax.nn.one_hot(end, len(index), dtype=jnp.int8).T for end in jnp.divmod(chosen, len(index))
    )
    borders = (above - below) * (priority > 0)
    return Start(borders[cluster].T * (weights > 0), members, borders, (borders != 0).sum(1) < rivals.sum(1))


@partial(jax.jit, static_argnames=("planes", "axes"))
def grid_start(space: Space, weights: Float[Array, " n"], key: PRNGKeyArray, planes: int, axes: int) -> Start:
    """The paper's start: planes across the leading principal axes, at evenly spaced quantiles."""
    n, used = len(weights), (weights > 0)[:, None]

    def power_step(_: int, basis: Array) -> Array:
        product = times(space, basis * used)
        return jnp.linalg.qr((product - product.mean(0, where=used)) * used)[0]

    basis = jax.lax.fori_loop(0, _POWER_STEPS, power_step, jax.random.normal(key, (n, axes), weights.dtype))
    ranks = jnp.where(used, basis, jnp.inf).argsort(0).argsort(0) / used.sum()
    plane = jnp.arange(planes)
    quantiles = (plane // axes + 1) / (-(-planes // axes) + 1)
    sides = jnp.where(ranks[:, plane % axes] < quantiles, -1, 1) * used
    return Start(
        sides.T.astype(jnp.int8),
        jnp.zeros((n, 0), bool),
        jnp.zeros((0, planes), jnp.int8),
        jnp.zeros(0, bool),
    )
