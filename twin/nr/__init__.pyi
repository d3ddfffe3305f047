from .codebook import Codebook as Codebook
from .etype2 import EnhancedType2 as EnhancedType2
from .feedback import Feedback as Feedback
from .feedback import Report as Report
from .pilots import PORT_LAYOUTS as PORT_LAYOUTS
from .pilots import pilot_matrix as pilot_matrix
from .type1 import Type1 as Type1
from .type2 import Type2 as Type2
