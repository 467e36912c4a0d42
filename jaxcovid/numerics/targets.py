"""Labels and weights as scikit-learn takes them, turned into what the pure functions take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight

from ..errors import DataError, UsageError


def encode_targets(
    y: ArrayLike, sample_weight: ArrayLike | None, class_weight: dict[Any, float] | str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The classes, each sample's index among them, and its sample weight times its class's weight."""
    check_classification_targets(y)
    classes, labels = np.unique(np.asarray(y), return_inverse=True)
    weights = _check_sample_weight(sample_weight, labels, dtype=np.float64, ensure_non_negative=True)
    # Balancing divides by zero for a class with no weight, whose factor is then never used.
    with np.errstate(divide="ignore", invalid="ignore"):
        factors = compute_class_weight(class_weight, classes=classes, y=y, sample_weight=weights)
        weights = np.where(weights > 0, weights * factors[labels], 0)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise UsageError("Class weights must be finite and not negative.")
    if len(np.unique(labels[weights > 0])) < 2:
        raise DataError("Samples of at least 2 classes are needed, but only one class has any weight.")
    return classes, labels.astype(np.int32), weights
