"""From a recipe to its network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax import nnx

from ..errors import UsageError, require
from ..nets import BatchNorm, PyramidAttention, blank_backbone, load_backbone
from ..nets.blocks import Chain
from ..nets.network import Carry, Head, Input, Network, Pool, Tap, head_input
from ..recipes import Branch, Recipe, first_trained, last_stage, pools, watched_stages

SEEN = "seen"  # the view by which a model knows unfamiliar images
_ATTENTION_CHANNELS = 128


@dataclass(frozen=True)
class Design:
    """All that decides a network's structure."""

    recipe: Recipe
    outputs: int
    experts: tuple["Design", ...] = ()


def taps(branch: Branch) -> list[Tap]:
    return [Tap(pool.stage, pool.grid, pool.view) for pool in pools(branch)]


def branch_network(
    recipe: Recipe, branch: Branch, taps: Sequence[Tap], sides: Sequence[Network] = (), *, blank: bool = False
) -> Network:
    """From the picture to the backbone's last stage."""
    until = last_stage(branch)
    backbone = (
        blank_backbone(branch.backbone, until)
        if blank
        else load_backbone(branch.backbone, branch.weights, until)
    )
    stages = {name: backbone.stages[name] for name in backbone.names}
    for tap in taps:
        require(
            tap.stage in (*stages, "attention"),
            f"The branch ends at {until}, so it has no {tap.stage} to pool.",
        )
    return Network({"input": Input(recipe.preprocessing, sides), **stages}, taps)


def assemble(
    design: Design, experts: Sequence[Network] = (), seed: int = 0, *, blank: bool = False
) -> Network:
    """Pretrained backbones with new layers on top; or, if `blank`, a structure to load a saved model into."""
    recipe, (main, *others) = design.recipe, design.recipe.branches
    if blank:
        experts = [assemble(expert, blank=True) for expert in design.experts]
    sides = [*experts, *(branch_network(recipe, other, taps(other), blank=blank) for other in others)]
    wanted = [Tap(stage, 1, SEEN) for stage in watched_stages(recipe)]
    wanted += taps(main) if recipe.classifier == "lmpl" else []
    network = branch_network(recipe, main, wanted, sides, blank=blank)

    def extended(name: str, stage: nnx.Module) -> Network:
        stage.eval()
        return Network({**{name: network.stages[name] for name in network.names}, name: stage}, wanted)

    def width(select: Callable[[Carry], Any]) -> int:
        return 1 if blank else output_shape(network, select)[-1]

    if main.attention:
        pyramid = PyramidAttention(width(lambda carry: carry["x"]), _ATTENTION_CHANNELS, rngs=nnx.Rngs(seed))
        network = extended("attention", Chain(pyramid, BatchNorm(_ATTENTION_CHANNELS)))
    network = extended("pool", Pool(recipe.flatten))
    if any(stage.loss != "lmpl" for stage in recipe.stages):
        widths = [width(head_input), *recipe.hidden, design.outputs]
        network = extended("head", Head(widths, exclusive=not recipe.findings, rngs=nnx.Rngs(seed + 1)))
    for stage in recipe.stages:
        network.before(first_trained(main, stage))
    if recipe.classifier == "lmpl" and not blank:
        _check_views(recipe)
    return network


def output_shape(network: Network, select: Callable[[Carry], Any]) -> tuple[int, ...]:
    size = network.stages["input"].settings.size
    pictures = {"pixels": np.zeros((1, size, size), np.uint8), "aspects": np.ones(1, np.float32)}
    structure, state = nnx.split(network)
    try:
        shape = jax.eval_shape(lambda state: select(nnx.merge(structure, state)(pictures)), state).shape
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"Images of {size} pixels are too small for this network; use a larger size."
        ) from error
    require(all(shape), f"Images of {size} pixels are too small for this network; use a larger size.")
    return shape


def _check_views(recipe: Recipe) -> None:
    present = {pool.view for branch in recipe.branches for pool in pools(branch)}
    needed = {recipe.fusion} if recipe.fusion in ("first", "second") else {"first", "second"}
    require(
        needed <= present, f"The fusion {recipe.fusion} needs a view that the recipe's branches do not have."
    )
