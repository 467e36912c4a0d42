"""Fitting the readout on a whole training part, by the estimators."""

import numpy as np
from jaxtyping import Float, Int

from .. import fusion, lmpl
from ..recipes import Recipe
from ..training.readout import Readout, Standard, fused, parts_of


def fit_readout(
    recipe: Recipe,
    views: Float[np.ndarray, "samples features"],
    split: int,
    labels: Int[np.ndarray, " samples"],
    groups: Int[np.ndarray, " samples"],
    seed: int,
) -> Readout:
    """`views` has the second view from column `split` on, and is overwritten."""
    mean = views.mean(axis=0, dtype=np.float64).astype(np.float32)
    views -= mean
    standard = Standard.of(mean, np.einsum("ij,ij->j", views, views) / len(views))
    views *= standard.gain

    kind, combine = parts_of(recipe.fusion)
    if kind:
        fuser = (
            fusion.CCAFusion(recipe.components, ridge=recipe.ridge, combine=combine, split=split)
            if kind == "cca"
            else fusion.DCAFusion(combine=combine, split=split)
        )
        features, fitted = fuser.fit_transform(views, labels), fuser.model_
    else:
        features, fitted = np.asarray(fused(recipe.fusion, None, views[:, :split], views[:, split:])), None
    classifier = lmpl.LMPLClassifier(
        C=recipe.C,
        clusters=recipe.clusters,
        standardize=False,
        refine=None,
        class_weight="balanced" if recipe.balance == "weights" else None,
        random_state=seed,
    )
    return Readout(standard, fitted, classifier.fit(features, labels, groups=groups).model_)
