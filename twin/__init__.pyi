from . import channel as channel
from . import precoding as precoding
