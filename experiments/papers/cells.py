"""LMPL's cells and planes over points in a plane."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from sklearn.datasets import make_blobs

from jaxcovid.lmpl import LMPLClassifier

_MARKERS = "osD^v"


def as_published(planes: int = 8, sweeps: int = 100) -> LMPLClassifier:
    return LMPLClassifier(C=1000, C2=1000, grid=planes, sweeps=sweeps)


def blobs() -> tuple[np.ndarray, np.ndarray]:
    """Three classes, each in two places."""
    centres = [(-4, 3), (0, 4), (4, 2), (3, -3), (-4, -2), (0, -1)]
    points, blob = make_blobs(240, centers=centres, cluster_std=0.9, random_state=0)
    return points, blob % 3


def scatter(axes: Any, points: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> None:
    for label, name in enumerate(names):
        marker = _MARKERS[label % len(_MARKERS)]
        axes.scatter(*points[labels == label].T, s=10, marker=marker, color=f"C{label}", label=f" {name}")


def draw_cells(
    axes: Axes, classifier: LMPLClassifier, points: np.ndarray, labels: np.ndarray, names: Sequence[str]
) -> None:
    model, room = classifier.fit(points, labels).model_, 0.05 * np.ptp(points, axis=0)
    across, up = np.meshgrid(*np.linspace(points.min(0) - room, points.max(0) + room, 400).T)
    grid, colours = np.column_stack([across.ravel(), up.ravel()]), [f"C{i}" for i in range(len(names))]
    called = classifier.predict(grid).reshape(up.shape)
    axes.pcolormesh(across, up, called, cmap=ListedColormap(colours), vmin=0, vmax=len(names) - 1, alpha=0.2)
    for outputs in ((grid - model.mean) * model.scale @ model.normals + model.offsets).T:
        axes.contour(across, up, outputs.reshape(up.shape), [0], colors="0.35", linewidths=0.7)
    scatter(axes, points, labels, names)
    caption = f"{len(model.offsets)} planes, {classifier.score(points, labels):.1%} of these points right"
    axes.set(xlabel=caption, xticks=[], yticks=[])
