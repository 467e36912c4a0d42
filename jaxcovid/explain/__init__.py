"""Heat maps: which parts of an image speak for the class that a model gave it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
