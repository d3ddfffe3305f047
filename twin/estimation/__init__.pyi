from .design import Design as Design
from .design import Schooling as Schooling
from .linear import causal_lmmse as causal_lmmse
from .linear import lmmse as lmmse
from .linear import wiener as wiener
from .vae import MarkovVae as MarkovVae
