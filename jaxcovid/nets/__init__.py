"""Networks: backbones as named stages, the layers they are made of, and the means to run them fast."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
