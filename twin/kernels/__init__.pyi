from . import principal as principal
from . import tracking as tracking
