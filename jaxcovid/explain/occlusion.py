"""Occlusion sensitivity (Zeiler and Fergus 2014)."""

from itertools import product

import numpy as np

from ..model import Model
from ..model.model import all_scores, features_of
from ..training.activations import blocks
from .gradients import log_odds


def occlusion_map(
    model: Model, pixels: np.ndarray, aspect: float, target: int, patch: int, stride: int
) -> np.ndarray:
    """For each pixel, the mean fall in the class's log-odds when a patch that covers it is hidden."""
    size = len(pixels)
    starts = sorted({*range(0, size - patch + 1, stride), size - patch})
    windows = [np.s_[row : row + patch, column : column + patch] for row, column in product(starts, starts)]

    def evidence(block: np.ndarray) -> np.ndarray:
        """Of the images with these windows hidden. The number after the last hides nothing."""
        images = np.repeat(pixels[None], len(block), axis=0)
        for image, number in zip(images, block, strict=True):
            if number < len(windows):
                _hide(image[windows[number]])
        carry = model.compiled({"pixels": images, "aspects": np.full(len(block), aspect, np.float32)})
        return all_scores(model.recipe, model.readout, features_of(carry), np.arange(len(block)))

    scores = np.concatenate([evidence(block) for block in blocks(np.arange(len(windows) + 1))])
    odds = np.asarray(
        log_odds(scores / model.temperature, np.full(len(scores), target), not model.recipe.findings)
    )
    falls, covers = np.zeros((2, size, size))
    for window, fall in zip(windows, odds[-1] - odds[:-1], strict=True):
        falls[window] += fall
        covers[window] += 1
    return falls / covers


def _hide(patch: np.ndarray) -> None:
    """Fill with a smooth blend of the patch's own edges. A grey square would itself look like an opacity."""
    edges, ramp = patch.astype(float), np.linspace(0, 1, len(patch))
    across = edges[:, :1] * (1 - ramp) + edges[:, -1:] * ramp
    down = edges[:1] * (1 - ramp[:, None]) + edges[-1:] * ramp[:, None]
    patch[...] = np.round((across + down) / 2)
