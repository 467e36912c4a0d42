"""Numbers and lists as they are written in sentences."""

from collections.abc import Iterable, Sequence


def percent(share: float | None) -> str:
    """To one decimal, but never rounded to a perfect score."""
    if share is None:
        return "n/a"
    return f"{min(share, 0.999) if share < 1 else share:.1%}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as "1 image" and "1,200 images"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], last_word: str = "and") -> str:
    """Such as "a, b and c"."""
    return f"{', '.join(items[:-1])} {last_word} {items[-1]}" if len(items) > 1 else "".join(items)


def first_few(items: Iterable[object], most: int = 12) -> str:
    """The start of a list, for a message."""
    names = [str(item) for item in dict.fromkeys(items)]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def printable(text: str) -> str:
    """A user's text without the control characters that would break a plot or command a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def three_places(area: float | None) -> str:
    """An AUC to three decimals, but never rounded to a perfect score."""
    if area is None:
        return "n/a"
    return f"{min(area, 0.999) if area < 1 else area:.3f}"


def numbered(values: Iterable[str], noun: str) -> dict[str, str]:
    """Names such as "site 1" for a column's values, which may identify someone. Blanks get none."""
    in_order = sorted(set(values) - {""}, key=lambda value: (len(value), value))
    return {value: f"{noun} {number}".strip() for number, value in enumerate(in_order, 1)}
