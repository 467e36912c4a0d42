"""The table's own columns: the names that sheets give them, and one spelling for their values."""

import math
import re
import unicodedata
from collections import Counter

import pandas as pd

# For each column of the table, the headers that stand for it, as `plain` spells them. The best comes first.
HEADERS = {
    "path": "path filepath imagepath imgpath relativepath relpath filename file imagename imagefile "
    "imagefilename image img imageindex imageid",
    "label": "label labels class classname diagnosis finding category target groundtruth",
    "patient": "patient patientid patientnumber patientno patid pid mrn subject subjectid",
    "split": "split",
    "fold": "fold",
    "site": "site hospital institution centre center",
    "source": "source",
    "view": "view viewposition projection",
    "modality": "modality",
    "sex": "sex gender patientsex patientgender",
    "age": "age patientage ageyears",
    "manufacturer": "manufacturer vendor",
    "station": "station stationname",
}
# The DICOM identifiers that a sheet can be joined on, the most exact first.
KEY_HEADERS = {
    "instance": "sopinstanceuid instanceuid sopuid",
    "series": "seriesinstanceuid seriesuid",
    "accession": "accession accessionnumber accessionno accessionnr accessionnum accessionid accno acc",
    "study": "studyinstanceuid studyuid study studyid studynumber",
    "patient": HEADERS["patient"],
}
FILE_COLUMNS = ("width", "height", "bytes", "format", "mode")
FRONTAL = ("PA", "AP", "AP supine", "frontal")

_SPLITS = {"train": "train|training", "val": "val|valid|validation|dev", "test": "test|testing|holdout"}
_VIEWS = {
    "pa": "PA",
    "ap": "AP",
    "aperect": "AP",
    "apsupine": "AP supine",
    **dict.fromkeys(
        ["l", "ll", "rl", "lat", "lateral", "leftlateral", "rightlateral", "llat", "rlat"], "lateral"
    ),
}


def plain(name: str) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", folded(name))


def folded(text: str) -> str:
    """Text without the differences that mean nothing: case, runs of spaces and Unicode's variant forms."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def one_spelling(values: pd.Series) -> pd.Series:
    """Give values that differ only in case or spaces the commonest of their spellings."""
    counts = Counter(values)
    usual: dict[str, str] = {}
    for value, _ in counts.most_common():
        usual.setdefault(folded(value), unicodedata.normalize("NFC", " ".join(value.split())))
    return values.map({value: usual[folded(value)] for value in counts})


def split_named(name: str) -> str | None:
    """Which of train, val and test a folder or a cell names, if any."""
    word = plain(name)
    return next(
        (split for split, names in _SPLITS.items() if re.fullmatch(f"({names})(set|data)?", word)), None
    )


def view_named(text: str) -> str:
    return _VIEWS.get(plain(text), folded(text) if plain(text) else "")


def sex_named(text: str) -> str:
    return {"m": "M", "male": "M", "f": "F", "female": "F"}.get(folded(text), text)


def years(text: str) -> float:
    """An age as typed (`61`, `61,5`, `61 years`) or as DICOM writes it (`061Y`, `006M`)."""
    match = re.fullmatch(r"(\d+(?:[.,]\d+)?(?:e[-+]?\d\d?)?)\s*([ymwd]?)[a-z]*\+?", folded(text))
    per_year = {"m": 12, "w": 52.18, "d": 365.25}
    return float(match[1].replace(",", ".")) / per_year.get(match[2], 1) if match else math.nan
