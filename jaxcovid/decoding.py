"""Bytes as text, in the encodings that editors and spreadsheets save."""

import math

from charset_normalizer import from_bytes


def text_of(content: bytes) -> str | None:
    """None if it is not text. Valid UTF-8 is UTF-8, however much it also looks like Windows-1252."""
    readings = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=math.inf)
    best = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=None)
    return None if best is None else str(best)
