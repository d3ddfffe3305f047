from .codebook import Codebook as Codebook
from .etype2 import EnhancedType2 as EnhancedType2
from .pilots import PORT_LAYOUTS as PORT_LAYOUTS
from .pilots import pilot_matrix as pilot_matrix
from .report import Feedback as Feedback
from .report import Report as Report
from .type1 import Type1 as Type1
from .type2 import Type2 as Type2
