"""The user's private cache folder."""

import os
from pathlib import Path

import platformdirs

CACHE_PARTS = ("activations", "compiled", "experiments", "phantoms", "tfds")


def cache_root() -> Path:
    """`$JAXCOVID_CACHE`, or the platform's cache folder for this user."""
    return Path(os.environ.get("JAXCOVID_CACHE") or platformdirs.user_cache_dir("jaxcovid")).absolute()


def cache_folder(kind: str) -> Path:
    """One part of the cache, readable by its owner alone: it holds patients' features and executable code."""
    folder = cache_root() / kind
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
