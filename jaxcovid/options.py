"""Dataclass fields that the command turns into flags."""

from dataclasses import field
from typing import Any


def option(help: str, metavar: str | None = None, default: Any = None) -> Any:
    return field(default=default, metadata={"help": help, "metavar": metavar})
