"""Linear precoders under a total power of 1, for y = h^H v."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
