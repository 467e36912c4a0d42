"""A fitted classifier, and its scores."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ..numerics.linalg import matmul
from .cells import distances


class Lmpl(NamedTuple):
    """Arrays only, and none of them empty. Only the RBF and polynomial kernels keep training samples."""

    mean: Float[Array, " d"]
    scale: Float[Array, " d"]
    """Inputs are centred and multiplied by this before anything else."""
    landmarks: Float[Array, "*landmarks"]
    """The (features, d) scaled samples of an RBF or polynomial kernel; otherwise a scalar."""
    frequencies: Float[Array, "*frequencies"]
    """The (d, features / 2) random frequencies of the Fourier kernel; otherwise a scalar."""
    degree: Int[Array, ""]
    """That of a polynomial kernel; zero for any other."""
    normals: Float[Array, "features planes"]
    offsets: Float[Array, " planes"]
    signs: Int[Array, "cells planes"]
    labels: Int[Array, " cells"]
    """With `signs`, the `CellTable`."""
    class_directions: Float[Array, "features classes"]
    """From the mean sample to each class's mean. They rank the samples for a class that won no cell."""
    converged: Bool[Array, ""]
    """Whether every plane's QP was solved to the tolerance."""


def kernel_features(x: Float[Array, "n d"], landmarks: Array, frequencies: Array, degree: Array) -> Array:
    """The features of scaled inputs that the planes cut."""
    if frequencies.ndim:
        phases = matmul(x, frequencies)
        return jnp.concatenate([jnp.cos(phases), jnp.sin(phases)], axis=1) / frequencies.shape[1] ** 0.5
    if not landmarks.ndim:
        return x
    products = matmul(x, landmarks.T)
    squares = (x**2).sum(1, keepdims=True) - 2 * products + (landmarks**2).sum(1)
    return jnp.where(degree > 0, ((1 + products) / 2) ** degree, jnp.exp(-squares))


@jax.jit
def scores(model: Lmpl, x: Float[Array, "n d"]) -> Float[Array, "n classes"]:
    """Minus the distance to each class's nearest cell. The arg max is the prediction; a softmax gives odds.

    Inside a cell its own class scores zero, and the others fall as the point moves away from their cells.
    """
    features = kernel_features(
        (x - model.mean) * model.scale, model.landmarks, model.frequencies, model.degree
    )
    far = distances(matmul(features, model.normals) + model.offsets, model.signs)
    classes = model.class_directions.shape[1]
    nearest = jax.ops.segment_min(far.T, model.labels, classes).T
    won = (model.labels == jnp.arange(classes)[:, None]).any(1)
    floor = nearest.min(1, keepdims=True) + 1 + jax.nn.softplus(-matmul(features, model.class_directions))
    return -jnp.where(won, nearest, floor)
