"""Whole jobs, from the user's files to a folder of results. Each is one command."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
