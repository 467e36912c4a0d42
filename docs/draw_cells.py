"""Draws docs/images/lmpl-cells.png: `python docs/draw_cells.py`."""

from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs

from jaxcovid import LMPLClassifier

COLOURS = ListedColormap(["#0072b2", "#e69f00", "#009e73"])
PAPER = {"C": 1000, "C2": 1000, "grid": 8}
PANELS = {
    "The paper's grid, before fitting": LMPLClassifier(**PAPER, sweeps=0),
    "The same grid, after fitting": LMPLClassifier(**PAPER, sweeps=100),
    "The defaults": LMPLClassifier(),
}


def main() -> None:
    centres = [(-4, 3), (0, 4), (4, 2), (3, -3), (-4, -2), (0, -1)]
    x, blob = make_blobs(240, centers=centres, cluster_std=0.9, random_state=0)
    labels = blob % 3
    across, up = np.meshgrid(*np.linspace(x.min(0) - 0.5, x.max(0) + 0.5, 400).T)
    points = np.column_stack([across.ravel(), up.ravel()])

    figure = Figure(figsize=(11, 3.7), layout="constrained")
    for axes, (title, classifier) in zip(figure.subplots(1, 3), PANELS.items(), strict=True):
        model = classifier.fit(x, labels).model_
        axes.pcolormesh(across, up, classifier.predict(points).reshape(up.shape), cmap=COLOURS, alpha=0.2)
        for outputs in ((points - model.mean) * model.scale @ model.normals + model.offsets).T:
            axes.contour(across, up, outputs.reshape(up.shape), [0], colors="0.35", linewidths=0.7)
        for label, marker in enumerate("osD"):
            axes.scatter(*x[labels == label].T, s=10, marker=marker, color=COLOURS(label))
        caption = f"{len(model.offsets)} planes, {classifier.score(x, labels):.1%} of these samples right"
        axes.set(title=title, xlabel=caption, xticks=[], yticks=[])
    figure.savefig(Path(__file__).parent / "images" / "lmpl-cells.png", dpi=110)


if __name__ == "__main__":
    main()
