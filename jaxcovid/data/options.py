"""The choices that turn a folder or a sheet into a data set. The command line makes a flag of each."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from ..errors import UsageError


def _option(default: Any, metavar: str | None, text: str) -> Any:
    return field(default=default, metadata={"help": text, "metavar": metavar})


@dataclass(frozen=True)
class DataOptions:
    """The keyword arguments of `load_dataset`. A repeatable option takes one string or several."""

    images: str | None = _option(None, "DIR", "folder of the sheet's images (default: the sheet's own)")
    path_column: str | None = _option(None, "COLUMN", "the sheet's column of file names")
    label_column: str | None = _option(None, "COLUMN", "the sheet's column of labels")
    patient_column: str | None = _option(None, "COLUMN", "the sheet's column of patient numbers")
    key_column: str | None = _option(None, "COLUMN", "the sheet's column to join to the DICOM files on")
    key_tag: str | None = _option(
        None, "TAG", "what the key column holds: accession, study, series, instance or patient"
    )
    studies: str | None = _option(
        None, "WHICH", "the studies that a patient's one label applies to: first, last or all"
    )
    patient_pattern: str | None = _option(
        None, "REGEX", "finds the patient in an image's path: its first group, or else the whole match"
    )
    where: tuple[str, ...] = _option(
        (), "TEST", "use only images that pass, such as view=PA,AP or site!=north or 'age>=18'"
    )
    all_views: bool = _option(False, None, "keep lateral views, CT localizers and scanned documents")
    keep: tuple[str, ...] = _option((), "CLASS", "use only the classes named")
    merge: tuple[str, ...] = _option((), "OLD=NEW", "rename or merge a class; '*=NEW' takes all not named")
    positive: str | None = _option(None, "CLASS", "one class or finding against all the rest, as 'other'")
    findings: tuple[str, ...] = _option(
        (), "COLUMN", "a column of findings for multi-label training: 1/0/-1/empty, or lists such as A|B"
    )
    window: str | None = _option(
        None, "LEVEL,WIDTH", "CT window in Hounsfield units (default: the lung window, -600,1500)"
    )
    skip_unreadable: bool = _option(False, None, "leave out and count missing and unreadable files")

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if option.default == ():
                object.__setattr__(self, option.name, (value,) if isinstance(value, str) else tuple(value))
        if self.studies not in (None, "first", "last", "all"):
            raise UsageError(f"--studies takes first, last or all, not {self.studies!r}.")
        _ = self.ct_window

    @property
    def ct_window(self) -> tuple[float, float] | None:
        """`window` as (level, width)."""
        if self.window is None:
            return None
        try:
            level, width = map(float, self.window.split(",") if isinstance(self.window, str) else self.window)
        except ValueError:
            level = width = math.nan
        if not (math.isfinite(level) and 1 < width < math.inf):
            raise UsageError(f"--window takes a level and a width over 1, as in 40,400, not {self.window!r}.")
        return level, width
