"""The `jaxcovid` command: flags in, calls down, text out."""

from .entry import main

__all__ = ["main"]
