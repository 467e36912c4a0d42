"""A frozen backbone as a scikit-learn transformer."""

import functools
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..errors import require
from ..nets.compiled import Compiled
from ..nets.network import Input, Network, view
from ..nets.weights import find_weights
from ..recipes import Branch
from ..transforms import Contrast, Preprocessing
from .assembly import branch_network, output_shape, taps
from .images import Images, mean_quantiles, picture_blocks, pictures_of


class FeatureExtractor(TransformerMixin, BaseEstimator):
    """Paths, or uint8 pixels (images, height, width), in; deep features out.

    With `views="standard"` these are two views side by side, the second from column `split_` on. For VGG
    they are fc7 before and after its ReLU. For the others they are the means of the last three blocks, and
    the last block but one on a 3x3 grid. `views="embedding"` gives the mean of the last stage alone.

    Only `contrast="match"` learns anything, so otherwise `transform` needs no `fit`.
    """

    def __init__(
        self,
        backbone: str = "densenet121",
        *,
        views: Literal["standard", "embedding"] = "standard",
        contrast: Contrast = "clahe",
        weights: str | Path | None = None,
        size: int = 224,
    ) -> None:
        self.backbone = backbone
        self.views = views
        self.contrast = contrast
        self.weights = weights
        self.size = size

    def fit(self, X: Images, y: Any = None) -> Self:
        if self.contrast == "match":
            pictures = pictures_of(X, self.size)
            self.reference_ = mean_quantiles(pictures, np.arange(len(pictures)))
        return self

    def transform(self, X: Images) -> np.ndarray:
        check_is_fitted(self)
        carries = map(self._loaded()[1], picture_blocks(X, self.size))
        return np.concatenate([np.hstack([view(carry, "first"), view(carry, "second")]) for carry in carries])

    @property
    def split_(self) -> int:
        """Where the second view starts: the `split` to give to `CCAFusion`."""
        return self._width("first")

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """`first0`, `first1` and so on, and then the second view's."""
        widths = {name: self._width(name) for name in ("first", "second")}
        return np.array([f"{name}{n}" for name, width in widths.items() for n in range(width)], object)

    def _width(self, name: str) -> int:
        return output_shape(self._loaded()[0], lambda carry: view(carry, name))[1]

    def _loaded(self) -> tuple[Network, Compiled]:
        require(self.views in ("standard", "embedding"), 'views must be "standard" or "embedding".')
        require(
            self.contrast in get_args(Contrast), f"contrast must be one of {', '.join(get_args(Contrast))}."
        )
        file = find_weights(self.backbone, self.weights)
        branch = Branch(self.backbone, str(file) if file else None, views=self.views)
        preprocessing = Preprocessing(self.size, contrast=self.contrast, blur=False)
        reference = (
            tuple(self.reference_) if self.contrast == "match" and hasattr(self, "reference_") else None
        )
        return _load(branch, preprocessing, file.stat().st_mtime_ns if file else 0, reference)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.contrast == "match"
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        return tags


@functools.lru_cache(maxsize=2)
def _load(
    branch: Branch, preprocessing: Preprocessing, modified: int, reference: tuple[float, ...] | None
) -> tuple[Network, Compiled]:
    """Outside the estimator, so that its clones share one network and it stays small to pickle."""
    network = branch_network(branch, taps([branch])[0], {"input": Input(preprocessing)})
    if reference:
        network.stages["input"].reference.set_value(np.array(reference, np.float32))
    return network, Compiled(network)
