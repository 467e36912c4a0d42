"""Resizing and framing."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .contrast import Images
from .settings import Preprocessing


def resize(images: Images, size: int) -> Images:
    """Stretch to a square with an antialiased linear filter, the one that files are read with."""
    return jax.image.resize(images, (len(images), size, size), "linear")


def _zoom(images: Images, scales: Float[Array, "images 2"]) -> Images:
    """Scale each image about its centre, by one factor for rows and one for columns. New ground is black."""
    shape = images.shape[1:]

    def one(image: Array, scale: Array) -> Array:
        shift = jnp.array(shape) * (1 - scale) / 2
        return jax.image.scale_and_translate(image, shape, (0, 1), scale, shift, "linear")

    return jax.vmap(one)(images, scales)


def trim(images: Images, margin: float) -> Images:
    """Cut `margin` of the width and height from each side, and scale the rest back up."""
    return _zoom(images, jnp.full((len(images), 2), 1 / (1 - 2 * margin))) if margin else images


def _true_shape(aspects: Float[Array, " images"]) -> Float[Array, "images 2"]:
    return jnp.minimum(jnp.stack([1 / aspects, aspects], axis=1), 1)


def letterbox(images: Images, aspects: Float[Array, " images"]) -> Images:
    """Give images that were stretched to a square their width-to-height ratio back, between black bars."""
    return _zoom(images, _true_shape(aspects))


def unframe(maps: Images, aspects: Float[Array, " images"], settings: Preprocessing) -> Images:
    """Undo `letterbox` and `trim`, so that a map of what the network saw lies over the whole image."""
    scales = 1 / _true_shape(aspects) if settings.keep_aspect else jnp.ones((len(maps), 2))
    return _zoom(maps, scales * (1 - 2 * settings.margin))
