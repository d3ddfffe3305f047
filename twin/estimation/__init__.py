"""Channel estimators at the UE.

Their arrays are (track, snapshot, bin): consecutive snapshots, after a DFT over the antennas.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
