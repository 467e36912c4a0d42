"""Scores of a model that gives each finding its own probability."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from .intervals import interval
from .metrics import draw_scores


def score_each_finding(
    names: Sequence[str],
    targets: Float[np.ndarray, "images findings"],
    probabilities: Float[np.ndarray, "images findings"],
    groups: Int[np.ndarray, " images"],
    seed: int = 0,
) -> dict[str, Any]:
    """Each finding's AUC with its interval, among the images for which it is known."""
    scores = {}
    for name, target, probability in zip(names, targets.T, probabilities.T, strict=True):
        known = ~np.isnan(target)
        labels, both = target[known].astype(int), np.stack([1 - probability, probability], axis=1)[known]
        auc = None
        if len(set(labels)) == 2:
            auc = interval(
                draw_scores(labels, both.argmax(axis=1), both, groups[known], seed)["class_auc"][:, 1]
            )
        scores[name] = {"images": len(labels), "present": int(labels.sum()), "auc": auc}
    return scores
