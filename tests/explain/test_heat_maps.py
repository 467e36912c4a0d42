import jax
import numpy as np
import pytest
from flax import nnx

import jaxcovid
from jaxcovid.data.phantoms import draw_phantoms, write_phantoms
from jaxcovid.explain import heat_maps, occlusion
from jaxcovid.nets import BACKBONES, blank_backbone
from jaxcovid.recipes import Branch, Stage
from jaxcovid.transforms import Augmentation, Preprocessing

SIZE = 96


@pytest.fixture(scope="module")
def model(on_tiny, tmp_path_factory):
    data = jaxcovid.load_dataset(
        write_phantoms(tmp_path_factory.mktemp("lesions"), 300), size=SIZE, keep="clear,lesion"
    )
    stage = Stage("start", epochs=25, batch_size=16, learning_rate=3e-3, patience=None)
    settings = {
        "preprocessing": Preprocessing(SIZE, contrast="none", blur=False),
        "augmentation": Augmentation(),
    }
    return jaxcovid.fit(
        on_tiny("transfer-resnet50", stages=(stage,), branches=(Branch("tiny", until="middle"),), **settings),
        data,
    )


@pytest.mark.parametrize("method", ["gradcam", "cam", "occlusion"])
def test_heat_maps_peak_on_the_planted_lesion(method, model):
    new = draw_phantoms(45, seed=7)
    found = (new.labels == "lesion") & (model.predict(new.pixels) == "lesion")
    maps = heat_maps(model, new.pixels[found], method, patch=20, stride=8)
    peaks = np.array([np.argwhere(heat > 0.95).mean(axis=0) for heat in maps]) / SIZE
    misses = np.linalg.norm(peaks - new.lesions[found] / 224, axis=1)
    assert found.sum() >= 10
    # The last map has only six cells a side. A random point would miss by 0.4 of the width.
    assert np.median(misses) < (0.06 if method == "occlusion" else 0.12)


def test_sharing_the_early_stages_among_patches_changes_nothing(model, monkeypatch):
    pixels = draw_phantoms(2, seed=8).pixels
    shared = heat_maps(model, pixels, "occlusion", patch=21, stride=13)
    monkeypatch.setattr(occlusion, "_shared_stage", lambda *_: ("input", 1, SIZE))
    np.testing.assert_allclose(shared, heat_maps(model, pixels, "occlusion", patch=21, stride=13), atol=1e-3)


@pytest.mark.parametrize("name", [name for name, backbone in BACKBONES.items() if backbone.local])
def test_a_cell_of_the_local_stage_sees_no_further_than_stated(name):
    stage, cell, reach = BACKBONES[name].local
    structure, state = nnx.split(blank_backbone(name, stage))
    # With weights above zero, every pixel within reach of a cell moves it.
    state = jax.tree.map(
        lambda a: np.full(a.shape, 1 / np.prod(a.shape[:-1]) if a.ndim > 1 else 0.5, "f4"), state
    )
    images = np.ones((cell + 1, 96, 8, 1), np.float32)
    images[np.arange(1, cell + 1), 48 + np.arange(cell)] = 1e3
    maps = np.asarray(jax.jit(lambda state: nnx.merge(structure, state)(images))(state))
    moved = np.flatnonzero(np.abs(maps[1:] - maps[0]).max(axis=(0, 2, 3)) > 1e-4 * np.abs(maps).max())
    assert maps.shape[1] == 96 // cell
    assert (48 - reach) // cell <= moved.min() <= moved.max() < -(-(48 + cell + reach) // cell)
