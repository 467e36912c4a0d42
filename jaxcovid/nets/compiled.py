"""A network, ready to run on batches of any length."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from flax import nnx

from ..transforms import Augmentation
from .batches import run_batches
from .inference import for_inference
from .network import Carry, Network


class Compiled:
    """Networks of one structure share one program, so a new fold or epoch compiles nothing."""

    def __init__(self, network: Network, augmentation: Augmentation | None = None) -> None:
        self._structure, state = nnx.split(for_inference(network))
        self._state = jax.device_put(state)
        self._augmentation = augmentation

    def __call__(self, carry: Carry) -> Carry:
        carry = {key: carry[key] for key in sorted(carry)}
        if "x" in carry:
            carry["x"] = carry["x"].astype("float32", copy=False)
        function = _function(self._structure, tuple(carry), self._augmentation)
        (result,) = run_batches(function, self._state, [tuple(carry.values())])
        return result


@functools.lru_cache(maxsize=16)
def _function(
    structure: Any, keys: tuple[str, ...], augmentation: Augmentation | None
) -> Callable[..., Carry]:
    def run(state: Any, *arrays: jax.Array) -> Carry:
        return nnx.merge(structure, state)(dict(zip(keys, arrays, strict=True)), augmentation)

    return jax.jit(run)
