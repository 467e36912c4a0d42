"""CAM (Zhou et al. 2016) and Grad-CAM (Selvaraju et al. 2017)."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from ..errors import UsageError
from ..model import Model
from ..model.model import class_scores, features_of
from ..nets import for_inference, run_batches
from ..nets.catalogue import architecture
from ..nets.network import Carry
from ..recipes import Recipe, last_stage, pools, resolve


def explained_stage(recipe: Recipe, cam: bool) -> str:
    """The last map that LMPL reads by position; or else the backbone's last, or for CAM the attention's."""
    branch = recipe.branches[0]
    gridded = [pool.stage for pool in pools(branch) if pool.grid > 1]
    if recipe.classifier == "lmpl" and gridded:
        return gridded[-1]
    if cam and branch.attention:
        return "attention"
    return resolve(branch, "late") if last_stage(branch) in ("fc6", "fc7", "relu7") else last_stage(branch)


def check_cam(recipe: Recipe) -> None:
    """CAM is the head's weights times the last map, so it needs a head that is linear in that map."""
    reads_map = explained_stage(recipe, cam=True) in ("attention", last_stage(recipe.branches[0]))
    if recipe.classifier != "softmax" or recipe.hidden or not reads_map:
        ending = "LMPL" if recipe.classifier == "lmpl" else "several dense layers"
        raise UsageError(
            f"CAM needs one linear layer after the last map, and this model ends in {ending}: "
            "use --method gradcam or --method occlusion."
        )


def log_odds(scores: Any, targets: Any, exclusive: bool) -> jax.Array:
    """Of each target class. Unlike a probability, these still move when the model is sure."""
    is_target = jnp.arange(scores.shape[1]) == targets[:, None]
    own = jnp.where(is_target, scores, 0).sum(axis=1)
    return own - jax.nn.logsumexp(scores, axis=1, where=~is_target) if exclusive else own


def activation_maps(model: Model, pictures: Carry, targets: np.ndarray, *, cam: bool) -> np.ndarray:
    stage = explained_stage(model.recipe, cam)
    carry = model.compiled(until=stage)(pictures)
    structure, state = nnx.split(for_inference(model.network.cut(after=stage)))
    function = _function(structure, model.recipe, tuple(carry), cam)
    batch = (targets.astype(np.int32), *carry.values())
    (maps,) = run_batches(function, (state, model.readout, np.float32(model.temperature)), [batch])
    return maps


@functools.lru_cache(maxsize=4)
def _function(structure: Any, recipe: Recipe, keys: tuple[str, ...], cam: bool) -> Callable[..., jax.Array]:
    def maps(fitted: Any, targets: jax.Array, *arrays: jax.Array) -> jax.Array:
        (state, readout, temperature), carry = fitted, dict(zip(keys, arrays, strict=True))

        def evidence(x: jax.Array) -> jax.Array:
            rest = nnx.merge(structure, state)
            outputs = rest(carry | {"x": x} | rest.tapped(explained_stage(recipe, cam), x))
            scores = class_scores(recipe, readout, features_of(outputs)) / temperature
            # The gradient of a linear head's own logit is that class's weights, which is CAM.
            return log_odds(scores, targets, exclusive=not (cam or recipe.findings)).sum()

        # Each position keeps its own gradient. After global pooling they are all alike, and this is
        # Grad-CAM; after a grid or a flattened map, their mean would lose the place.
        heat = (jax.grad(evidence)(carry["x"]) * carry["x"]).sum(axis=-1)
        heat -= jnp.median(heat, axis=(1, 2), keepdims=True)
        spread = _spread(heat.shape[1], recipe)
        return spread @ jax.nn.relu(heat) @ spread.T

    return jax.jit(maps)


def _spread(cells: int, recipe: Recipe) -> np.ndarray:
    """Linear interpolation from cells to pixels. A plain resize would put a ResNet's half a cell off."""
    size, (pixels, share) = recipe.preprocessing.size, architecture(recipe.branches[0].backbone).origin
    stride = 2 ** round(np.log2(size / (cells + share)))
    centres = pixels + (np.arange(cells) + share) * stride
    return np.stack([np.interp(np.arange(size), centres, cell) for cell in np.eye(cells)], axis=1)
