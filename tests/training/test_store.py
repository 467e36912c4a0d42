import os

import numpy as np
import pytest

from jaxcovid.training.store import Store

ENTRY = {"x": np.arange(1000, dtype=np.float32)}


@pytest.fixture(autouse=True)
def room_for_three(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXCOVID_CACHE", str(tmp_path))
    monkeypatch.setenv("JAXCOVID_CACHE_GIB", str(13_000 / 2**30))


def filled(name):
    store = Store(name)
    for key in "abcde":
        store.put(key, ENTRY)
    return [key for key in "abcde" if store.get(key)]


def test_another_networks_entries_give_way_only_once_they_lie_unused(tmp_path):
    assert filled("first") == ["a", "b", "c"]
    assert filled("second") == []
    os.utime(tmp_path / "activations" / "first", (0, 0))
    assert filled("second") == ["a", "b", "c"]
    assert not (tmp_path / "activations" / "first").exists()


def test_a_cache_that_cannot_be_made_holds_nothing(tmp_path):
    (tmp_path / "activations").touch()
    assert filled("first") == []
