from .architecture import Architecture as Architecture
from .architecture import Examples as Examples
from .architecture import Recipe as Recipe
from .sampling import Decoders as Decoders
from .training import train as train
