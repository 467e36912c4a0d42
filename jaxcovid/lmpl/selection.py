"""Choosing settings by validation in the training data. A plainer model stays unless clearly beaten."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from .workbench import Settings, Workbench

DEFAULT_TEMPERATURE = 0.5
_TEMPERATURES = DEFAULT_TEMPERATURE * 2.0 ** np.arange(-4, 6, 0.25)


class Trial(NamedTuple):
    """How one choice of settings did. Losses are per group, as shares of all the held-out weight."""

    temperature: float
    mistakes: np.ndarray
    brier: np.ndarray
    """Half the squared error of the probabilities. It tells rivals apart sooner than mistakes do."""


def assign_folds(
    labels: np.ndarray, groups: np.ndarray, folds: int, random: np.random.RandomState
) -> np.ndarray:
    """A fold for each sample: groups are sorted by class, shuffled within it, and dealt out in turn."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((random.permutation(len(first)), labels[first]))
    return (np.argsort(order) % folds)[group]


def subsample(
    labels: np.ndarray, weights: np.ndarray, size: int, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """At most `size` rows, with some of every class, and weights that keep the classes in proportion."""
    counts = np.bincount(labels[weights > 0])
    shuffled = random.permutation(np.flatnonzero(weights))
    floor = np.minimum(counts, size // (4 * len(counts)))
    quotas = floor + (counts - floor) * (size - floor.sum()) // max(
        size - floor.sum(), (counts - floor).sum()
    )
    rows = np.concatenate([shuffled[labels[shuffled] == label][:quota] for label, quota in enumerate(quotas)])
    return rows, weights[rows] * counts[labels[rows]] / quotas[labels[rows]] * len(rows) / counts.sum()


class Validation:
    """Tries settings on fixed training masks, and remembers the results."""

    def __init__(self, bench: Workbench, groups: np.ndarray, trainings: Sequence[np.ndarray]) -> None:
        self.bench, self.trainings = bench, trainings
        rows = np.concatenate([np.flatnonzero(~training) for training in trainings])
        self.groups, self.weights = groups[rows], bench.weights[rows] / bench.weights[rows].sum()
        self.truth = np.eye(bench.options.classes)[bench.labels[rows]]
        self.trials: dict[Settings, Trial] = {}

    def __call__(self, settings: Settings) -> Trial:
        if settings not in self.trials:
            scores = np.concatenate([self.bench.held_out_scores(settings, mask) for mask in self.trainings])
            # Platt's softened targets keep the temperature finite when no mistake is made.
            targets = (
                (len(scores) * self.truth + 1) / (len(scores) + self.truth.shape[1]) * self.weights[:, None]
            )
            temperature = max(_TEMPERATURES, key=lambda t: (targets * log_softmax(scores / t, axis=1)).sum())
            brier = ((np.exp(log_softmax(scores / temperature, axis=1)) - self.truth) ** 2).sum(1) / 2
            wrong = scores.argmax(1) != self.truth.argmax(1)
            losses = (np.bincount(self.groups, self.weights * loss) for loss in (wrong, brier))
            self.trials[settings] = Trial(float(temperature), *losses)
        return self.trials[settings]


def _lead(rival: np.ndarray, holder: np.ndarray, trifle: float = 0) -> float:
    """By how many standard errors the rival's losses are lower, beyond a gain too small to matter."""
    gains = holder - rival
    return (gains.sum() - trifle) / (np.linalg.norm(gains) or 1)


def choose(
    trial: Validation, plain: Settings, rivals: Sequence[Settings], free_scaling: bool, free_cost: bool
) -> Settings:
    """Adjust the plain settings, then try the rivals, which have ever more clusters."""

    def beats(rival: Settings, holder: Settings, brier: float, mistakes: float) -> bool:
        new, old = trial(rival), trial(holder)
        return _lead(new.brier, old.brier, 1e-3) > brier and _lead(new.mistakes, old.mistakes) >= mistakes

    def adjust(best: Settings) -> Settings:
        if free_scaling and beats(rival := best._replace(standardize=not best.standardize), best, 1, 0):
            best = rival
        for factor in (5, 1 / 5) if free_cost else ():
            before = best
            for _ in range(3):
                if not beats(rival := best._replace(C=best.C * factor), best, 1, -0.5):
                    break
                best = rival
            if best != before:
                break
        return best

    leader = plain
    for rival in rivals:
        if beats(rival, leader, 0, -1):
            leader = rival
        # Few mistakes leave more clusters little to gain; many may hide a pattern finer than this one.
        elif rival.clusters > 1 and (
            trial(leader).mistakes.sum() < 0.1 or rival.clusters >= 4 * leader.clusters > 4
        ):
            break
    if beats(leader, plain, 5, 5):
        return adjust(leader)
    if not beats(leader, plain, 1, 0):
        return adjust(plain)
    plain, leader = adjust(plain), adjust(leader)
    return leader if beats(leader, plain, 2, 1) else plain
