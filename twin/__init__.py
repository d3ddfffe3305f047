"""A discrete-event digital twin of a 5G NR FDD multi-user MIMO cell."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
