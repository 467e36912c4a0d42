"""The scikit-learn classifier."""

import warnings
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self, get_args

import jax
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxcovid.lmpl.embedding import Kernel
from jaxcovid.lmpl.fitting import DEFAULT_SWEEPS
from jaxcovid.lmpl.model import scores
from jaxcovid.lmpl.search import Options, Workbench
from jaxcovid.lmpl.selection import DEFAULT_COSTS, Settings, assign_folds, choose
from jaxcovid.numerics.batches import map_rows
from jaxcovid.numerics.targets import encode_targets

_AUTO = StrOptions({"auto"})
_POSITIVE = Interval(Real, 0, None, closed="neither")
_COUNT = Interval(Integral, 1, None, closed="left")
_FLOATS = [np.float64, np.float32]
_TABLE_WIDTH = 128


class LMPLClassifier(ClassifierMixin, BaseEstimator):
    """The large margin piecewise linear classifier."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "C": [_POSITIVE, _AUTO],
        "C2": [Interval(Real, 0, None, closed="left")],
        "clusters": [_COUNT, _AUTO],
        "grid": [_COUNT, None],
        "merge_cells": ["boolean"],
        "sweeps": [Interval(Integral, 0, None, closed="left")],
        "kernel": [StrOptions(set(get_args(Kernel)))],
        "gamma": [_POSITIVE],
        "degree": [_COUNT],
        "standardize": ["boolean", _AUTO],
        "refine_steps": [Interval(Integral, 0, None, closed="left")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "tol": [_POSITIVE],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        C: float | Literal["auto"] = "auto",
        *,
        C2: float = 0.0,
        clusters: int | Literal["auto"] = "auto",
        grid: int | None = None,
        merge_cells: bool = True,
        sweeps: int = DEFAULT_SWEEPS,
        kernel: Kernel = "linear",
        gamma: float = 1.0,
        degree: int = 3,
        standardize: bool | Literal["auto"] = "auto",
        refine_steps: int = 0,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-3,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.C = C
        self.C2 = C2
        self.clusters = clusters
        self.grid = grid
        self.merge_cells = merge_cells
        self.sweeps = sweeps
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.standardize = standardize
        self.refine_steps = refine_steps
        self.class_weight = class_weight
        self.tol = tol
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit. Samples that share a value in `groups` stay together when settings are validated."""
        self._validate_params()
        x, y = validate_data(self, X, y, dtype=_FLOATS)
        check_consistent_length(x, groups)
        self.classes_, labels, weights = encode_targets(y, sample_weight, self.class_weight)
        random = check_random_state(self.random_state)
        classes, table = len(self.classes_), x.shape[1] <= _TABLE_WIDTH
        options = Options(
            classes,
            float(self.C2),
            self.grid,
            self.merge_cells and self.grid is None,
            self.kernel,
            float(self.gamma),
            int(self.degree),
            float(self.tol),
            random.randint(2**31 - 1),
        )
        counts = (
            [k for k in (1, 2, 4, 8, 16) if k <= 2 or k * classes <= 64]
            if self.clusters == "auto"
            else [int(self.clusters)]
        )
        costs = DEFAULT_COSTS[: 3 if table else 1] if self.C == "auto" else [float(self.C)]
        scalings = (
            ([True, False] if table else [False]) if self.standardize == "auto" else [bool(self.standardize)]
        )
        group = np.arange(len(x)) if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
        fold = assign_folds(labels, group, 3, random)
        with jax.enable_x64(table):
            bench = Workbench.of(options, x, labels, weights, counts[-1])

            def mistakes(settings: Settings) -> np.ndarray:
                wrong = sum(
                    bench.wrong(settings, fold != k, 0) & (fold == k) for k in range(3 if table else 1)
                )
                return np.bincount(group, wrong * weights) / weights[fold < (3 if table else 1)].sum()

            settings = choose(mistakes, scalings, costs, counts if self.grid is None else [1])
            self.model_, self.n_iter_ = bench.fit(settings, int(self.sweeps), int(self.refine_steps))
        self.standardize_, self.C_, self.clusters_ = settings
        if not self.model_.converged:
            warnings.warn(
                "A hyperplane's QP did not converge; lower C or raise tol.", ConvergenceWarning, stacklevel=2
            )
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The class scores; for two classes, the second's less the first's."""
        values = self._scores(X)
        return values[:, 1] - values[:, 0] if len(self.classes_) == 2 else values

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self._scores(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return softmax(self._scores(X), axis=1)

    def _scores(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=_FLOATS, reset=False)
        return map_rows(partial(scores, self.model_), x, dtype=self.model_.mean.dtype).astype(np.float64)
