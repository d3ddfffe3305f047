from . import figures as figures
from .comparison import Comparison as Comparison
from .comparison import compare as compare
from .reporting import report as report
from .run import Run as Run
from .run import load as load
