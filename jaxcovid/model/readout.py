"""From two views to class scores: standardising, fusion, LMPL."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from .. import fusion, lmpl
from ..recipes import Recipe

Views = Float[np.ndarray, "samples features"]


class Standard(NamedTuple):
    """Of the two views side by side."""

    mean: Any
    gain: Any


class Readout(NamedTuple):
    standard: Standard
    fusion: "fusion.Fusion | None"
    lmpl: "lmpl.Lmpl"


def _fuse(method: str, fitted: "fusion.Fusion | None", first: Any, second: Any) -> Any:
    if method in ("first", "second"):
        return first if method == "first" else second
    combine: Any = method.rpartition("-")[2]
    return (
        fusion.classical(first, second, combine)
        if fitted is None
        else fusion.fuse(fitted, first, second, combine)
    )


@partial(jax.jit, static_argnames="method")
def readout_scores(
    readout: Readout, first: Array, second: Array, method: str
) -> Float[Array, "samples classes"]:
    (mean, gain), split = readout.standard, first.shape[1]
    first, second = (first - mean[:split]) * gain[:split], (second - mean[split:]) * gain[split:]
    return lmpl.scores(readout.lmpl, _fuse(method, readout.fusion, first, second))


def fit_readout(
    recipe: Recipe,
    views: Views,
    split: int,
    labels: Int[np.ndarray, " samples"],
    groups: Int[np.ndarray, " samples"],
    seed: int,
) -> Readout:
    """`views` has the second view from column `split` on, and is overwritten."""
    mean = views.mean(axis=0, dtype=np.float64).astype(np.float32)
    views -= mean
    variance = np.einsum("ij,ij->j", views, views) / len(views)
    # The floor keeps a feature that is all but dead in training from exploding on a new image.
    standard = Standard(mean, 1 / np.sqrt(variance + 1e-3 * np.median(variance) + np.float32(1e-12)))
    views *= standard.gain

    kind, _, combine = recipe.fusion.rpartition("-")
    if kind:
        fuser = (
            fusion.CCAFusion(recipe.components, ridge=recipe.ridge, combine=combine, split=split)
            if kind == "cca"
            else fusion.DCAFusion(combine=combine, split=split)
        )
        features, fitted = fuser.fit_transform(views, labels), fuser.model_
    else:
        features, fitted = np.asarray(_fuse(recipe.fusion, None, views[:, :split], views[:, split:])), None
    classifier = lmpl.LMPLClassifier(
        C=recipe.C,
        clusters=recipe.clusters,
        class_weight="balanced" if recipe.balance == "weights" else None,
        random_state=seed,
    )
    return Readout(standard, fitted, classifier.fit(features, labels, groups=groups).model_)
