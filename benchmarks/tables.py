"""Accuracy of LMPL beside scikit-learn's SVMs on small tables: `python -m benchmarks.tables --help`."""

import argparse
from collections.abc import Iterator

import numpy as np
from rich.console import Console
from rich.table import Table
from sklearn import datasets
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from jaxcovid import LMPLClassifier

PLAIN = {"clusters": 1, "C": 10, "standardize": True, "refine": None}
FOUR = PLAIN | {"clusters": 4}
MODELS = {
    "linear-svm": SVC(kernel="linear"),
    "rbf-svm": SVC(),
    "default": LMPLClassifier(),
    "paper": LMPLClassifier(**PLAIN | {"C": 1000}, C2=1000, grid=8, sweeps=100),
    "one": LMPLClassifier(**PLAIN),
    "single-cells": LMPLClassifier(**PLAIN, merge_cells=False),
    "rbf": LMPLClassifier(**PLAIN | {"C": 2}, kernel="rbf"),
    "fourier": LMPLClassifier(**PLAIN | {"C": 2}, kernel="fourier"),
    "poly": LMPLClassifier(**PLAIN, kernel="poly"),
    "four": LMPLClassifier(**FOUR),
    "four-margin": LMPLClassifier(**FOUR | {"refine": "margin"}),
    "four-joint": LMPLClassifier(**FOUR | {"refine": "joint"}),
}


def tables(seed: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    n = 1500
    yield "moons", *datasets.make_moons(n, noise=0.25, random_state=seed)
    yield "circles", *datasets.make_circles(n, noise=0.12, factor=0.55, random_state=seed)
    yield (
        "nested spheres",
        *datasets.make_gaussian_quantiles(n_samples=n, n_features=4, n_classes=2, random_state=seed),
    )
    x, blob = datasets.make_blobs(n, 6, centers=12, cluster_std=2.5, random_state=seed)
    yield "twelve blobs", x, blob % 3
    kinds = {
        "multi-modal": {"n_informative": 8, "n_classes": 3, "n_clusters_per_class": 3, "class_sep": 1.5},
        "imbalanced": {"n_informative": 6, "weights": [0.92]},
        "overlapping": {
            "n_informative": 4,
            "n_classes": 3,
            "n_clusters_per_class": 1,
            "class_sep": 0.7,
            "flip_y": 0.1,
        },
        "ten classes": {"n_informative": 10, "n_classes": 10, "n_clusters_per_class": 1, "class_sep": 1.3},
    }
    for name, kind in kinds.items():
        yield name, *datasets.make_classification(n, 16, random_state=seed, **kind)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tables", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS)[:3])
    parser.add_argument("--tables", nargs="+", default=[""], help="parts of table names")
    parser.add_argument(
        "--seed", type=int, default=100, help="draws the generated tables and the three folds"
    )
    args = parser.parse_args()
    folds = StratifiedKFold(3, shuffle=True, random_state=args.seed)
    report, rows = Table("accuracy, %", *args.models), []
    for name, x, y in tables(args.seed):
        if any(part in name for part in args.tables):
            pipelines = (make_pipeline(StandardScaler(), MODELS[model]) for model in args.models)
            rows.append(
                [
                    100 * cross_val_score(model, x, y, cv=folds, error_score="raise").mean()
                    for model in pipelines
                ]
            )
            report.add_row(name, *(f"{score:.1f}" for score in rows[-1]))
    report.add_row("mean", *(f"{score:.1f}" for score in np.mean(rows, axis=0)))
    Console().print(report)


if __name__ == "__main__":
    main()
