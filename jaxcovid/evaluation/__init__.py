"""Scores with intervals, paired comparisons, and the audit of a data set. No neural network is needed."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
