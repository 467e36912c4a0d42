"""Finding a backbone's weights: in a file, in a folder, or on huggingface.co."""

import errno
import os
from collections.abc import Iterable
from pathlib import Path

from ..errors import JaxcovidError
from ..folders import write_whole
from .catalogue import architecture

_HUB_FILE = "model.safetensors"
_HUB_TIMEOUT_SECONDS = 10
_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)


def find_weights(name: str, weights: str | Path | None = None) -> Path | None:
    """The safetensors file of a backbone, or None for one that is untrained.

    `weights`, or else `$JAXCOVID_WEIGHTS`, names the file or a folder made by `fetch_weights`.
    """
    repository = architecture(name).repository
    if weights and not Path(weights).expanduser().is_dir():
        return _existing(name, Path(weights).expanduser())
    if repository is None:
        return None
    if folder := weights or os.environ.get("JAXCOVID_WEIGHTS"):
        return _existing(name, _file_in(folder, name))
    return _from_hub(name, repository)


def fetch_weights(names: Iterable[str], folder: str | Path) -> list[Path]:
    """Copy pretrained weights into a folder that can be carried to a machine with no network."""
    repositories = {name: architecture(name).repository for name in names}
    files = []
    for name, repository in repositories.items():
        if repository is None:
            continue
        file = _file_in(folder, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, _from_hub(name, repository).read_bytes())
        files.append(file)
    return files


def _file_in(folder: str | Path, name: str) -> Path:
    return Path(folder).expanduser() / f"{name}.safetensors"


def _existing(name: str, file: Path) -> Path:
    if not file.is_file():
        raise JaxcovidError(
            f"The weights of {name} are not at {file}; give a safetensors file, "
            "or a folder that `jaxcovid weights fetch` has put them in."
        )
    return file


def _from_hub(name: str, repository: str) -> Path:
    """The file itself, and not the hub's link to it: deleting only the link would not mend a damaged one."""
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(repository, _HUB_FILE)
    if isinstance(cached, str):
        return Path(cached).resolve()
    try:
        # The download itself retries for a long time, so ask once whether the file can be had.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, _HUB_FILE), timeout=_HUB_TIMEOUT_SECONDS)
        return Path(hub.hf_hub_download(repository, _HUB_FILE)).resolve()
    except Exception as error:  # The hub's errors and those of its HTTP client share no other base.
        if getattr(error, "errno", None) in _UNWRITABLE:
            raise JaxcovidError(
                f"Cannot keep the weights of {name} in {hub.constants.HF_HUB_CACHE} ({error}): "
                "make room there, or set HF_HOME to another folder."
            ) from error
        raise JaxcovidError(
            f"Cannot download the weights of {name} from huggingface.co/{repository} "
            f"({type(error).__name__}); run `jaxcovid weights fetch` on a machine that can, "
            "and name its folder with --weights or $JAXCOVID_WEIGHTS."
        ) from error
