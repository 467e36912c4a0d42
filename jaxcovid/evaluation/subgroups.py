"""Subgroups under names that are safe to share.

Sheets and DICOM tags can hold a person's name in any column. So no value is passed on: each becomes a word
from a closed list, or a number.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from ..data.columns import FRONTAL
from ..wording import numbered

NUMBERED_COLUMNS = ("site", "source", "manufacturer", "station")
MAX_SUBGROUPS = 20

_WORDS = {
    "sex": {"f": "female", "m": "male"},
    "view": {word.lower(): word for word in (*FRONTAL, "lateral", "axial", "coronal", "sagittal")},
}
_AGE_EDGES = (0, 18, 40, 60, 80, 130)
_AGE_BANDS = ("under 18", "18 to 39", "40 to 59", "60 to 79", "80 and over")


def aliases(table: pd.DataFrame) -> dict[str, dict[str, str]]:
    """For each column that is shared by number, its values and their numbered names. This is private."""
    return {column: numbered(text(table, column), column) for column in NUMBERED_COLUMNS if column in table}


def text(table: pd.DataFrame, column: str) -> list[str]:
    """A column's values, blank where unknown."""
    return [str(value) for value in table[column].astype(object).fillna("")]


def subgroups(
    table: pd.DataFrame, rows: Int[np.ndarray, " images"], folds: Sequence[str] | np.ndarray
) -> dict[str, dict[str, Bool[np.ndarray, " images"]]]:
    """For each column that divides these rows, each subgroup's name and members."""
    named = {
        column: ([names.get(value, "unknown") for value in text(table, column)], list(names.values()))
        for column, names in aliases(table).items()
    }
    for column, words in _WORDS.items():
        if column in table:
            known = words | {"": "unknown"}
            values = [known.get(value.strip().lower(), "other") for value in text(table, column)]
            named[column] = (values, list(words.values()))
    if "age" in table:
        bands = np.array(["unknown", *_AGE_BANDS, "unknown"])
        ages = table["age"].to_numpy(float, na_value=np.nan)
        named["age"] = (bands[np.digitize(ages, _AGE_EDGES)].tolist(), list(_AGE_BANDS))

    divisions = {column: _members(np.array(values)[rows], order) for column, (values, order) in named.items()}
    divisions["fold"] = _members(np.array(folds), list(numbered(folds, "")))
    return {column: members for column, members in divisions.items() if len(members) > 1}


def _members(values: np.ndarray, order: list[str]) -> dict[str, Bool[np.ndarray, " images"]]:
    largest = [name for name, _ in Counter(values.tolist()).most_common(MAX_SUBGROUPS)]
    values = np.where(np.isin(values, largest), values, "other")
    present = set(values.tolist())
    return {name: values == name for name in [*order, "other", "unknown"] if name in present}
