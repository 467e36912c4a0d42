"""The one pass that prepares any network for inference."""

from typing import TypeVar

from flax import nnx

M = TypeVar("M", bound=nnx.Module)


def for_inference(module: M) -> M:
    return nnx.clone(module)
