"""The fast arithmetic behind the layers: pure functions that pick an algorithm by shape and device."""
