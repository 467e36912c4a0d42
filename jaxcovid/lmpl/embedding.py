"""From samples to the features that the planes cut: centring, scaling, and a kernel's feature map."""

from functools import partial
from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from ..errors import UsageError
from ..numerics.linalg import centre, cholesky, divide, inverse_sqrt, matmul
from .model import kernel_features
from .space import Space, space_of

Kernel = Literal["linear", "rbf", "poly", "fourier"]

KERNEL_FEATURES = 2048
# Bounds the n x features matrix of a kernel, down to a least number of features.
_MOST_ENTRIES, _LEAST_FEATURES = 2**25, 256


class Embedding(NamedTuple):
    """The first five fields are those of `Lmpl`."""

    mean: Float[Array, " d"]
    scale: Float[Array, " d"]
    landmarks: Array
    frequencies: Array
    degree: Int[Array, ""]
    factor: Float[Array, "features features"] | None
    """The Cholesky factor of the landmarks' kernel matrix, which whitens kernel values (Nyström's map)."""
    features: Float[Array, "n features"]

    def to_kernel_values(self, vectors: Float[Array, "features k"]) -> Float[Array, "features k"]:
        """Vectors that act on `features`, made to act on `kernel_features`."""
        return (
            vectors if self.factor is None else solve_triangular(self.factor, vectors, lower=True, trans="T")
        )


@partial(jax.jit, static_argnames="kernel")
def embed(
    x: Float[Array, "n d"],
    weights: Float[Array, " n"],
    key: PRNGKeyArray,
    kernel: Kernel,
    gamma: Float[ArrayLike, ""],
    degree: Int[ArrayLike, ""],
    standardize: Bool[ArrayLike, ""],
) -> tuple[Embedding, Space]:
    """Scale the samples to a mean squared norm of 1, so that C means the same on any data, and map them."""
    if kernel not in get_args(Kernel):
        raise UsageError(f"kernel must be one of {', '.join(get_args(Kernel))}, not {kernel!r}.")
    mean, centred = centre(x, weights)
    variances = matmul(divide(weights, weights.sum()), centred**2)
    scale = inverse_sqrt(jnp.where(standardize, variances * (variances > 0).sum(), variances.sum()))
    if kernel != "linear":
        scale *= jnp.sqrt(jnp.asarray(gamma, x.dtype))
    scaled = centred * scale

    landmarks = frequencies = jnp.zeros((), x.dtype)
    degree = jnp.asarray(degree if kernel == "poly" else 0, jnp.int32)
    count = min(KERNEL_FEATURES, max(_LEAST_FEATURES, _MOST_ENTRIES // len(x)))
    if kernel == "fourier":
        frequencies = 2**0.5 * jax.random.normal(key, (x.shape[1], count // 2), x.dtype)
    elif kernel != "linear":
        # With every sample a landmark the kernel is exact.
        chosen = jnp.argsort(jax.random.uniform(key, weights.shape) + (weights == 0))[:count]
        landmarks = scaled[chosen]
    features, factor = kernel_features(scaled, landmarks, frequencies, degree), None
    if landmarks.ndim:
        features *= weights[chosen] > 0
        factor = cholesky(features[chosen] * (weights[chosen] > 0)[:, None])
        features = solve_triangular(factor, features.T, lower=True).T
    return Embedding(mean, scale, landmarks, frequencies, degree, factor, features), space_of(features)
