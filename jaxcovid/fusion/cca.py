"""Ridge canonical correlation analysis.

It maximises w₁ᵀ Σ₁₂ w₂ subject to wᵀ((1 - c) Σ + c I) w = 1 in each view, where c is the ridge.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, ArrayLike, Float

from jaxcovid.fusion.model import Fusion
from jaxcovid.numerics.batches import chunks, pad
from jaxcovid.numerics.linalg import centre, cholesky, gram, inverse_sqrt, matmul, rounding, singular_triplets

DEFAULT_RIDGE = 0.1


class _View(NamedTuple):
    """A centred view, scaled so that rowsᵀ rows is its covariance.

    Weights lie in the span of the samples. So a view wider than it is tall is replaced by its coordinates in
    that span, the Cholesky factor of its Gram matrix, and no d x d matrix is ever formed.
    """

    mean: Float[Array, " d"]
    rows: Float[Array, "n d"]
    factor: Float[Array, "n n"] | None

    @classmethod
    def of(cls, x: Float[Array, "n d"], weights: Float[Array, " n"]) -> "_View":
        mean, centred = centre(x, weights)
        rows = centred * (weights * inverse_sqrt(weights * _freedom(weights)))[:, None]
        return cls(mean, rows, cholesky(gram(rows)) if x.shape[1] > x.shape[0] else None)

    def coordinates(self) -> Float[Array, "n rank"]:
        return self.rows if self.factor is None else self.factor * self.rows.any(1, keepdims=True)

    def least_ridge(self) -> Array | float:
        """A ridge that outweighs the variance which the factorisation adds in every direction."""
        return 0.0 if self.factor is None else 10 * rounding(self.factor) * (self.rows**2).sum(1).mean()

    def weights(self, inner: Float[Array, "rank k"], ridge: Array) -> tuple[Float[Array, "d k"], Array]:
        """Weights on the features, and which components rest on the data rather than on that added variance."""
        if self.factor is None:
            return inner, jnp.ones(inner.shape[1], bool)
        outer = matmul(solve_triangular(self.factor, inner, lower=True, trans="T").T, self.rows).T
        return outer, ridge * ((inner**2).sum(0) - (outer**2).sum(0)) < 0.5


def _freedom(weights: Float[ArrayLike, " n"]) -> Array:
    """The divisor of an unbiased covariance: n - 1 for weights of 0 and 1, and blind to their overall scale."""
    total = jnp.sum(weights)
    return total - jnp.sum(jnp.square(weights)) / total


@partial(jax.jit, static_argnames="components")
def _canonical_pairs(
    covariances: list[Array], cross: Array, ridge: Array, least_ridges: list[Array | float], components: int
) -> tuple[list[Array], Array]:
    """Whiten each view, and take the singular vectors of the cross-covariance that is left."""
    factors = [
        cholesky(
            (1 - ridge) * covariance + jnp.maximum(ridge, least) * jnp.eye(len(covariance), dtype=cross.dtype)
        )
        for covariance, least in zip(covariances, least_ridges, strict=True)
    ]
    whitened = solve_triangular(factors[1], solve_triangular(factors[0], cross, lower=True).T, lower=True).T
    left, values, right = singular_triplets(whitened, components)
    weights = [
        solve_triangular(factor, vectors, lower=True, trans="T")
        for factor, vectors in zip(factors, (left, right), strict=True)
    ]
    first, second = (
        (w * matmul(covariance, w)).sum(0) for w, covariance in zip(weights, covariances, strict=True)
    )
    return weights, jnp.minimum(values * inverse_sqrt(first) * inverse_sqrt(second), 1)


@partial(jax.jit, static_argnames="components")
def fit_cca(
    first: Float[Array, "n first"],
    second: Float[Array, "n second"],
    components: int,
    ridge: Float[ArrayLike, ""] = DEFAULT_RIDGE,
    weights: Float[Array, " n"] | None = None,
) -> Fusion:
    """Fit `components` pairs of directions, or as many as the shapes allow. A weight of zero masks a sample.

    Differentiable in the views, the ridge and the weights.
    """
    dtype = jnp.result_type(first, second, float)
    weights = jnp.ones(len(first), dtype) if weights is None else weights.astype(dtype)
    ridge = jnp.asarray(ridge, dtype)
    views = [_View.of(x.astype(dtype), weights) for x in (first, second)]
    coordinates = [view.coordinates().T for view in views]
    least_ridges = [view.least_ridge() for view in views]
    inner, correlations = _canonical_pairs(
        [gram(x) for x in coordinates],
        matmul(coordinates[0], coordinates[1].T),
        ridge,
        least_ridges,
        min(components, *first.shape, *second.shape),
    )
    (left, left_real), (right, right_real) = (
        view.weights(w, jnp.maximum(ridge, least))
        for view, w, least in zip(views, inner, least_ridges, strict=True)
    )
    real = left_real & right_real
    return Fusion(views[0].mean, views[1].mean, left * real, right * real, correlations * real).oriented()


@partial(jax.jit, donate_argnums=0)
def _add_moments(totals: list[Array], first: Array, second: Array) -> list[Array]:
    return [totals[0] + gram(first.T), totals[1] + gram(second.T), totals[2] + matmul(first.T, second)]


def fit_cca_in_chunks(
    first: np.ndarray, second: np.ndarray, components: int, ridge: float, weights: np.ndarray
) -> Fusion:
    """`fit_cca` for tall arrays on the host. Only the covariances are held, so memory does not grow with n."""
    views, dtype = (first, second), first.dtype
    parts = list(chunks(len(first)))
    shares = weights / weights.sum()
    means = [sum(shares[part] @ view[part] for part, _ in parts).astype(dtype) for view in views]
    scales = np.sqrt(weights / float(_freedom(weights))).astype(dtype)[:, None]
    p, q = first.shape[1], second.shape[1]
    totals = [jnp.zeros(shape, dtype) for shape in ((p, p), (q, q), (p, q))]
    for part, size in parts:
        rows = (
            pad((view[part] - mean) * scales[part], size) for view, mean in zip(views, means, strict=True)
        )
        # Waiting keeps one chunk alive, not the whole queue.
        totals = jax.block_until_ready(_add_moments(totals, *rows))
    (left, right), correlations = _canonical_pairs(
        totals[:2], totals[2], jnp.asarray(ridge, dtype), [0.0, 0.0], min(components, p, q)
    )
    return Fusion(jnp.asarray(means[0]), jnp.asarray(means[1]), left, right, correlations).oriented()
