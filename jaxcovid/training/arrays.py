"""Named arrays in an Orbax checkpoint, for saved models and for resuming alike.

Orbax takes milliseconds for each array and a network has hundreds, so they are laid end to end in one. An
index gives each its place, and a checksum tells a damaged checkpoint from a whole one.
"""

import json
import math
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

_ALIGNMENT = 64


def _checkpointer() -> ocp.Checkpointer:
    # Every host holds the same arrays, so one host reads or writes without waiting for the others.
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(host, {host}, f"host{host}")
    handler = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def write_arrays(folder: Path, arrays: Mapping[str, Any]) -> None:
    """Make `folder`, which appears whole or not at all."""
    places, size = {}, 0
    for name, array in arrays.items():
        places[name] = (str(array.dtype), array.shape, size)
        size += math.ceil(array.nbytes / _ALIGNMENT) * _ALIGNMENT
    data = np.zeros(size, np.uint8)
    for name, array in arrays.items():
        _array_at(data, *places[name])[...] = array
    index = json.dumps({"crc32": zlib.crc32(data.data), "arrays": places}).encode()
    try:
        with _checkpointer() as checkpointer:
            checkpointer.save(folder.absolute(), {"index": np.frombuffer(index, np.uint8), "data": data})
    except ValueError as error:  # TensorStore's way to report a full disk.
        raise OSError(None, str(error).partition(" [")[0], str(folder)) from error
    # Orbax only looks for this file, but writes the folder's full path in it, which may name a patient.
    (folder / "commit_success.txt").write_bytes(b"")


def read_arrays(folder: Path) -> dict[str, np.ndarray]:
    """Raises ValueError if the checkpoint is missing or damaged."""
    try:
        with _checkpointer() as checkpointer:
            saved = checkpointer.restore(folder.absolute())
        index, data = json.loads(saved["index"].tobytes()), saved["data"]
        if zlib.crc32(data) != index["crc32"]:
            raise ValueError("wrong checksum")
        return {name: _array_at(data, *place) for name, place in index["arrays"].items()}
    except Exception as error:  # Orbax wraps what TensorStore raises in a plain Exception.
        raise ValueError(f"the checkpoint in {folder} cannot be read") from error


def _array_at(data: np.ndarray, dtype: str, shape: tuple[int, ...], start: int) -> np.ndarray:
    return np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape)
