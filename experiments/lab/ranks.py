"""Average ranks, the Friedman test, and Li's comparison with the best method. Higher scores are better."""

import numpy as np
from jaxtyping import Float
from scipy import stats


def average_ranks(scores: Float[np.ndarray, "methods metrics"]) -> Float[np.ndarray, " methods"]:
    """The LMPL paper's equation 10. As in its tables, tied methods share the best of their ranks."""
    return stats.rankdata(-scores, "min", axis=0).mean(axis=1)


def friedman(scores: Float[np.ndarray, "methods folds"]) -> tuple[float, float]:
    """The chi-squared statistic, with mid-ranks and the folds as blocks, and its p-value."""
    if (scores == scores[0]).all():
        return 0.0, 1.0
    statistic, p_value = stats.friedmanchisquare(*scores)
    return float(statistic), float(p_value)


def li(scores: Float[np.ndarray, "methods folds"]) -> Float[np.ndarray, " methods"]:
    """Each method's p-value against the best ranked one, which gets NaN, as adjusted by Li (2008)."""
    methods, folds = scores.shape
    ranks = stats.rankdata(-scores, axis=0).mean(axis=1)
    p_values = 2 * stats.norm.sf((ranks - ranks.min()) / np.sqrt(methods * (methods + 1) / (6 * folds)))
    p_values[ranks.argmin()] = np.nan
    return p_values / (p_values + 1 - np.nanmax(p_values))
