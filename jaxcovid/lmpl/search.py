"""Fitting from the host, where settings can be tried one after another on the same compiled programs."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np

from jaxcovid.lmpl.embedding import Embedding, Kernel, embed
from jaxcovid.lmpl.fitting import assemble
from jaxcovid.lmpl.model import Lmpl
from jaxcovid.lmpl.selection import Settings
from jaxcovid.lmpl.space import Space
from jaxcovid.lmpl.starts import cluster_start, grid_start
from jaxcovid.lmpl.sweeps import Tuned, tune
from jaxcovid.numerics.batches import pad, padded_size


class Options(NamedTuple):
    """The arguments of `fit` that validation never changes."""

    classes: int
    C2: float
    grid: int | None
    merge: bool
    kernel: Kernel
    gamma: float
    degree: int
    tol: float
    seed: int


@dataclass
class Workbench:
    """The steps of `fit`, on padded samples. Folds are masks on the weights, so all share one Gram matrix."""

    options: Options
    x: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    most_clusters: int
    _embedded: dict[bool, tuple[Embedding, Space]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, options: Options, x: np.ndarray, labels: np.ndarray, weights: np.ndarray, most: int
    ) -> "Workbench":
        size, dtype = max(256, padded_size(len(x))), jax.dtypes.canonicalize_dtype(float)
        return cls(options, pad(x, size, dtype), pad(labels, size), pad(weights, size, dtype), most)

    def wrong(self, settings: Settings, training: np.ndarray, sweeps: int) -> np.ndarray:
        """Which samples are misclassified after fitting on the `training` ones alone."""
        tuned = self._tune(settings, self.weights * pad(training, len(self.x)), sweeps)
        return (np.asarray(tuned.predicted) != self.labels)[: len(training)]

    def fit(self, settings: Settings, sweeps: int, refine_steps: int) -> tuple[Lmpl, int]:
        """The model on the host, without its unused planes and cells, and the number of sweeps made."""
        tuned = self._tune(settings, self.weights, sweeps)
        data = self.labels, self.weights, self._costs(settings)
        model = assemble(*self._embed(settings.standardize), tuned, *data, self.options.classes, refine_steps)
        host = jax.tree.map(np.array, model)
        cells, planes = host.labels >= 0, host.signs.any(0)
        planes[0] |= not planes.any()
        return host._replace(
            normals=host.normals[:, planes],
            offsets=host.offsets[planes],
            signs=host.signs[cells][:, planes],
            labels=host.labels[cells],
        ), int(tuned.sweeps)

    def _embed(self, standardize: bool) -> tuple[Embedding, Space]:
        if standardize not in self._embedded:
            options, key = self.options, jax.random.key(self.options.seed)
            self._embedded[standardize] = embed(
                self.x, self.weights, key, options.kernel, options.gamma, options.degree, standardize
            )
        return self._embedded[standardize]

    def _costs(self, settings: Settings) -> np.ndarray:
        return np.array([settings.C, self.options.C2], self.x.dtype)

    def _tune(self, settings: Settings, weights: np.ndarray, sweeps: int) -> Tuned:
        options, key = self.options, jax.random.key(self.options.seed)
        embedding, space = self._embed(settings.standardize)
        if options.grid is None:
            start = cluster_start(
                space, self.labels, weights, settings.clusters, key, options.classes, self.most_clusters
            )
        else:
            start = grid_start(
                space, weights, key, options.grid, min(options.grid, *embedding.features.shape)
            )
        costs = self._costs(settings)
        return tune(
            space, start, self.labels, weights, costs, sweeps, options.tol, options.classes, options.merge
        )
