from .iterative import start_point as start_point
from .iterative import stochastic_wmmse as stochastic_wmmse
from .iterative import wmmse as wmmse
from .linear import rzf as rzf
from .linear import sinr as sinr
from .moments import moment_wmmse as moment_wmmse
from .zero_forcing import ezf as ezf
