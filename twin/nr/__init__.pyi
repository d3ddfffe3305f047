from .codebook import Codebook as Codebook
from .doppler import Doppler as Doppler
from .etype2 import EnhancedType2 as EnhancedType2
from .report import Feedback as Feedback
from .report import Report as Report
from .type1 import Type1 as Type1
from .type2 import Type2 as Type2
