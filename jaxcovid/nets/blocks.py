"""The four ways in which networks join layers."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx

from jaxcovid.nets.arithmetic.windows import Maps

Layer = Callable[[Maps], Maps]


class Chain(nnx.Module):
    """One layer after another. A chain among them is spliced in, so that neighbours can be folded."""

    def __init__(self, *layers: Layer) -> None:
        self.layers: nnx.List = nnx.List(
            [part for layer in layers for part in (layer.layers if isinstance(layer, Chain) else [layer])]
        )

    def __call__(self, x: Maps) -> Maps:
        for layer in self.layers:
            x = layer(x)
        return x


class Branches(nnx.Module):
    """Several layers read one input, and their outputs are concatenated."""

    def __init__(self, *branches: Layer) -> None:
        self.branches = nnx.List(branches)

    def __call__(self, x: Maps) -> Maps:
        return jnp.concatenate([branch(x) for branch in self.branches], axis=-1)


class Residual(nnx.Module):
    """relu(body(x) + shortcut(x))."""

    def __init__(self, body: Layer, shortcut: Layer) -> None:
        self.body, self.shortcut = body, shortcut

    def __call__(self, x: Maps) -> Maps:
        return jax.nn.relu(self.body(x) + self.shortcut(x))


class DenseBlock(nnx.Module):
    """Each layer reads every channel so far, and adds its own."""

    def __init__(self, *layers: Chain) -> None:
        self.layers = nnx.List(layers)

    def __call__(self, x: Maps) -> Maps:
        for layer in self.layers:
            x = jnp.concatenate([x, layer(x)], axis=-1)
        return x
