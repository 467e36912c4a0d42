"""Discriminant correlation analysis (Haghighat, Abdel-Mottaleb and Alhalabi, 2016)."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..numerics.linalg import centre, divide, inverse_sqrt, matmul, singular_triplets
from .model import Fusion


@partial(jax.jit, static_argnames="classes")
def fit_dca(
    first: Float[Array, "n first"],
    second: Float[Array, "n second"],
    labels: Int[Array, " n"],
    classes: int,
    weights: Float[Array, " n"] | None = None,
) -> Fusion:
    """Make each view's between-class covariance the identity, then the covariance between the views.

    There are at most `classes - 1` components. A weight of zero masks a sample.
    """
    dtype = jnp.result_type(first, second, float)
    weights = jnp.ones(len(first), dtype) if weights is None else weights.astype(dtype)
    shares = divide(weights, weights.sum())
    members = jax.nn.one_hot(labels, classes, dtype=dtype).T * shares
    components = min(classes - 1, first.shape[1], second.shape[1])

    def separate(x: Array) -> tuple[Array, Array, Array]:
        mean, centred = centre(x.astype(dtype), weights)
        class_means = matmul(members, centred) * inverse_sqrt(members.sum(1))[:, None]
        _, spreads, directions = singular_triplets(class_means, components)
        projection = divide(directions, spreads)
        return mean, projection, matmul(centred, projection)

    (first_mean, first_map, x), (second_mean, second_map, y) = separate(first), separate(second)
    left, values, right = singular_triplets(matmul(x.T * shares, y), components)
    left, right = left * inverse_sqrt(values), right * inverse_sqrt(values)
    variances = matmul(shares, matmul(x, left) ** 2) * matmul(shares, matmul(y, right) ** 2)
    return Fusion(
        first_mean, second_mean, matmul(first_map, left), matmul(second_map, right), inverse_sqrt(variances)
    ).oriented()
