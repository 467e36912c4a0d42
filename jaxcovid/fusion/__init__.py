"""Fusion of two views of the same samples: CCA, DCA, and the plain sum or concatenation."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
