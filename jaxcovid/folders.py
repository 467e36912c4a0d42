"""The user's private cache folder, and files that other processes may read while they are written."""

import contextlib
import os
import uuid
from pathlib import Path

import platformdirs

CACHE_PARTS = ("activations", "compiled", "experiments", "phantoms", "tfds")


def cache_root() -> Path:
    """`$JAXCOVID_CACHE`, or the platform's cache folder for this user."""
    root = os.environ.get("JAXCOVID_CACHE") or platformdirs.user_cache_dir("jaxcovid")
    return Path(root).expanduser().absolute()


def cache_folder(kind: str) -> Path:
    """One part of the cache, readable by its owner alone: it holds patients' features and executable code."""
    folder = cache_root() / kind
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    folder.chmod(0o700)  # It may have been there already. This fails if it is another user's.
    return folder


def folder_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # Another run has renamed it.
                total += Path(parent, name).stat().st_size
    return total


def write_whole(file: Path, data: bytes) -> None:
    """The file appears whole or not at all, even if two processes write it at once."""
    partial = file.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(file)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from error
    finally:
        partial.unlink(missing_ok=True)
