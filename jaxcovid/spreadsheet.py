"""Text in a CSV file that a spreadsheet shows, and does not run as a formula."""

import re

# Text that already has apostrophes before the formula gets one more, so that `plain_cell` can undo it.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def safe_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def plain_cell(cell: str) -> str:
    """The text that `safe_cell` was given."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
