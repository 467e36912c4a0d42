"""Named arrays in a NumPy archive, which has checksums and holds no pickle."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..folders import write_whole


def write_archive(file: Path, arrays: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    write_whole(file, buffer.getvalue())


def read_archive(file: Path) -> dict[str, np.ndarray] | None:
    """None if the file is missing or damaged."""
    try:
        with file.open("rb") as stream:
            return dict(np.lib.npyio.NpzFile(stream))
    except Exception:  # zipfile, zlib and NumPy raise a dozen types between them.
        return None
