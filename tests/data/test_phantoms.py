import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from jaxcovid.data import load_dataset, phantoms
from jaxcovid.data.phantoms import draw_phantoms, write_phantoms


def twins(seed, label):
    """One chest, without and with a finding."""
    clear, _ = phantoms._draw(np.random.default_rng(seed), "clear", 224)
    return clear.astype(float), *phantoms._draw(np.random.default_rng(seed), label, 224)


def test_the_seed_decides_the_pictures_whatever_the_count():
    assert (draw_phantoms(2, size=32).pixels == draw_phantoms(5, size=32).pixels[:2]).all()
    assert (draw_phantoms(2, size=32).pixels != draw_phantoms(2, seed=1, size=32).pixels).any()


def test_only_the_lesion_class_has_a_centre():
    drawn = draw_phantoms(6, size=32)
    assert (np.isfinite(drawn.lesions).all(axis=1) == (drawn.labels == "lesion")).all()


def test_the_lesion_lies_where_it_is_said_to():
    for seed in range(5):
        clear, sick, centre = twins(seed, "lesion")
        added = gaussian_filter(sick - clear, 6)
        assert np.hypot(*np.subtract(np.unravel_index(added.argmax(), added.shape), centre)) < 8


def test_no_phantom_is_taken_for_a_copy_of_another(tmp_path):
    assert load_dataset(write_phantoms(tmp_path, 90)).duplicates == []


def test_files_hold_the_drawn_pixels_in_a_folder_per_class(tmp_path):
    files = sorted(write_phantoms(tmp_path / "new", 4).glob("*/*.png"), key=lambda file: file.name)
    drawn = draw_phantoms(4)
    assert [file.parent.name for file in files] == drawn.labels.tolist()
    assert (np.stack([np.asarray(Image.open(file)) for file in files]) == drawn.pixels).all()
