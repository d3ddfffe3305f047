from . import principal as principal
from . import shortlist as shortlist
from . import tracking as tracking
