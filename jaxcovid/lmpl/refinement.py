"""The paper's future work: descend on all planes at once, with the positive don't-care samples in the loss."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jaxcovid.lmpl.cells import NEGATIVE_DONT_CARE, POSITIVE_DONT_CARE
from jaxcovid.numerics.linalg import divide, matmul

Hyperplanes = tuple[Float[Array, "features planes"], Float[Array, " planes"]]


def full_loss(
    planes: Hyperplanes,
    features: Float[Array, "n features"],
    virtual: Int[Array, "n planes"],
    weights: Float[Array, " n"],
    costs: Float[Array, " 2"],
) -> Float[Array, " planes"]:
    """Each plane's equation 9, plus C₂ times equation 8, which is not convex."""
    normals, offsets = planes
    outputs = matmul(features, normals) + offsets
    losses = jnp.select(
        [virtual == NEGATIVE_DONT_CARE, virtual == POSITIVE_DONT_CARE],
        [costs[1] * (1 + jnp.abs(outputs)), costs[1] * jax.nn.relu(1 - jnp.abs(outputs))],
        costs[0] * jax.nn.relu(1 - virtual * outputs),
    )
    return (normals**2).sum(0) / 2 + matmul(weights, losses)


def refine(planes: Hyperplanes, *data: Array, steps: int) -> Hyperplanes:
    """Each plane's best point on a path of descent, so never worse than where it began. See `full_loss`."""
    lengths = jnp.sqrt((planes[0] ** 2).sum(0) + 1)
    rates = optax.cosine_decay_schedule(0.02, steps)

    def descend(state: tuple, step: Array) -> tuple[tuple, None]:
        current, best, least = state
        losses, pullback = jax.vjp(lambda planes: full_loss(planes, *data), current)
        (slope,) = pullback(jnp.ones_like(losses))
        best = jax.tree.map(lambda new, old: jnp.where(losses < least, new, old), current, best)
        # A hinge's slope does not shrink near the optimum, so the length of the step is set, not scaled.
        size = divide(rates(step) * lengths, jnp.sqrt((slope[0] ** 2).sum(0) + slope[1] ** 2))
        current = jax.tree.map(
            lambda value, change: value - size.astype(value.dtype) * change, current, slope
        )
        return (current, best, jnp.minimum(losses, least)), None

    return jax.lax.scan(descend, (planes, planes, jnp.full_like(lengths, jnp.inf)), jnp.arange(steps))[0][1]
