"""Self-contained HTML pages. Every value is escaped, and the pages may neither run nor fetch anything."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..wording import counted, percent, three_places

_TEMPLATES = Environment(
    loader=PackageLoader("jaxcovid.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "percent": percent,
    "three_places": three_places,
    "counted": counted,
    "number": "{:,}".format,
}


def write_page(file: Path, **values: Any) -> None:
    """Fill the template that has this file's name."""
    page = _TEMPLATES.get_template(file.name).render(values)
    # A file's name need not be valid Unicode.
    file.write_text(page, encoding="utf-8", errors="backslashreplace")


def data_address(contents: bytes, media_type: str) -> str:
    """An address that holds the picture itself."""
    return f"data:{media_type};base64,{base64.b64encode(contents).decode()}"
