"""Choosing settings by validation inside the training data. A plainer model stays unless it is clearly beaten."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

DEFAULT_COSTS = (3.0, 30.0, 300.0)


class Settings(NamedTuple):
    standardize: bool
    C: float
    clusters: int


def assign_folds(
    labels: np.ndarray, groups: np.ndarray, folds: int, random: np.random.RandomState
) -> np.ndarray:
    """A fold for each sample: groups are sorted by class, shuffled within it, and dealt out in turn."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((random.permutation(len(first)), labels[first]))
    return (np.argsort(order) % folds)[group]


def choose(
    mistakes: Callable[[Settings], np.ndarray],
    scalings: Sequence[bool],
    costs: Sequence[float],
    counts: Sequence[int],
) -> Settings:
    """Try one setting at a time. Each list starts with its default.

    `mistakes` gives each validation group's wrong predictions, as a share of all the validation weight.
    """
    mistakes = cache(mistakes)

    def error(settings: Settings) -> float:
        return mistakes(settings).sum()

    def beats(rival: Settings, holder: Settings, standard_errors: float) -> bool:
        gains = mistakes(holder) - mistakes(rival)
        return gains.sum() > standard_errors * np.linalg.norm(gains)

    def polish(best: Settings) -> Settings:
        for standardize in scalings[1:]:
            if beats(rival := best._replace(standardize=standardize), best, 1):
                best = rival
        for cost in costs[1:]:
            rival = best._replace(C=cost)
            if error(rival) > error(best):
                break
            if beats(rival, best, 0.5):
                best = rival
        return best

    plain = polish(Settings(scalings[0], costs[0], counts[0]))
    leader = plain
    for count in counts[1:]:
        rival = Settings(scalings[0], costs[0], count)
        if beats(rival, leader, 0):
            leader = rival
        # Few mistakes leave more clusters little to gain; many may hide a pattern finer than this one.
        elif error(leader) < 0.1 or (leader != plain and count >= 4 * leader.clusters):
            break
    if leader == plain:
        return plain
    leader = polish(leader)
    return leader if beats(leader, plain, 2) else plain
