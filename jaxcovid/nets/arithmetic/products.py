"""Matrix products in the forms that XLA runs fastest on a CPU."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


def inner_products(
    a: Float[Array, "*batch rows m"], b: Float[Array, "*batch rows n"]
) -> Float[Array, "*batch m n"]:
    """a' b, which is up to twice as fast with the narrower matrix on the left."""
    # With few rows the result is the largest of the three, and transposing it costs more than is saved.
    if a.shape[-1] <= b.shape[-1] or a.shape[-2] < 2 * b.shape[-1]:
        return jnp.einsum("...rm,...rn->...mn", a, b)
    # Without the barrier, XLA would swap them back to save the transpose.
    return lax.optimization_barrier(inner_products(b, a)).mT
