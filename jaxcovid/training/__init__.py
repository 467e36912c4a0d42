"""The one training loop, and the cache, devices and checkpoints that it rests on."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
