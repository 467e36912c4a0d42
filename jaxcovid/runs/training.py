"""`jaxcovid train`: audit, score on held-out images, fit the final model, report.

Every host runs this. The leader alone keeps the `Ledger`; the others read only their share of each batch.
"""

from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..data import DataOptions, Pictures
from ..data.splits import Fold
from ..data.splitting import Splitting
from ..model import Fitter
from ..model.fitting import check_experts
from ..model.forecast import expected_seconds
from ..progress import SILENT, Progress
from ..recipes import RECIPES, Recipe
from ..training import hosts
from ..training.samples import Samples
from .ledger import Ledger
from .scored import Scored


def train(
    source: str | Path,
    out: str | Path,
    recipe: Recipe = RECIPES["default"],
    splitting: Splitting = Splitting(),
    options: DataOptions = DataOptions(),
    *,
    seed: int = 0,
    synthetic: bool = False,
    progress: Progress = SILENT,
) -> dict[str, Any] | None:
    """Write a run to `out`, or go on with the one that was stopped there. The leader returns the metrics."""
    check_experts(recipe)
    ledger = cache(lambda: Ledger(source, out, recipe, splitting, options, seed, progress))
    brief = hosts.from_leader(lambda: ledger().brief())
    size, work = recipe.preprocessing.size, Path(brief["work"])
    pictures = (
        ledger().dataset.pictures if hosts.is_leader() else Pictures(brief["paths"], size, options.ct_window)
    )
    samples = Samples(tuple(brief["classes"]), *map(np.array, brief["columns"]))
    folds = [Fold(name, *(np.array(rows, np.int64) for rows in parts)) for name, *parts in brief["folds"]]
    everything = np.arange(len(pictures))
    # With one split, the model that was scored is the one that is saved.
    fits = folds if len(folds) == 1 else [*folds, Fold("", everything, everything[:0], everything[:0])]
    fitter = Fitter(recipe, samples, pictures, seed, progress)

    with ExitStack() as stack:
        finished = hosts.from_leader(lambda: ledger().open(fitter, stack))
        first = min(finished, len(fits) - 1)
        if hosts.is_leader():
            progress.say(
                f"This should take {_roughly(expected_seconds(fitter, [f.train for f in fits[first:]]))}."
            )
        fitter.fill_cache(np.unique(np.concatenate([fold.train for fold in fits[first:]])))
        for number, fold in list(enumerate(fits))[first:]:
            name = f"Fold {number + 1} of {len(folds)}" if fold is not fits[-1] else "Model"
            checkpoints = work / f"fit{number}"
            fitted = fitter.fit(fold.train, fold.validation, checkpoints, name)
            if finished <= number < len(folds):
                answers = fitted.answer(fold.test, progress, f"{name}, testing")
                curves = fitted.curves
                if hosts.is_leader():
                    ledger().record(
                        Scored(fold.name, fold.test, answers, {}, curves), fitted.model, checkpoints
                    )
        trained_on = np.concatenate([fits[-1].train, fits[-1].validation])
        return ledger().close(fitted.model, trained_on, synthetic) if hosts.is_leader() else None


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return "a minute or so"
    return f"about {seconds / 60:.0f} minutes" if seconds < 7200 else f"about {seconds / 3600:.0f} hours"
