"""Channels: TR 38.901 with mobility, CDL, traces from files, and scripted events."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
