"""The two ends of each feedback scheme that a cell's plan asks for."""

from twin.exchange import Context
from twin.feedback.ends import Decoder, Encoder
from twin.feedback.standard import of_codebook
from twin.nr.codebook import Codebook
from twin.parts import FeedbackScheme


class Schemes:
    """Makes a scheme's two ends when it is first asked for. The UEs are given only `encoder`, and
    the base station only `decoder`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._ends: dict[int, tuple[Encoder, Decoder]] = {}

    def encoder(self, asked: FeedbackScheme | Codebook) -> Encoder:
        return self._ends_of(asked)[0]

    def decoder(self, asked: FeedbackScheme | Codebook) -> Decoder:
        return self._ends_of(asked)[1]

    def _ends_of(self, asked: FeedbackScheme | Codebook) -> tuple[Encoder, Decoder]:
        if id(asked) not in self._ends:  # the ends keep it alive, so its id stays its own
            context = self._context
            scheme = of_codebook(asked, context) if isinstance(asked, Codebook) else asked
            ends = Encoder(scheme, context), Decoder(scheme, context)
            self._ends[id(asked)] = self._ends[id(scheme)] = ends
        return self._ends[id(asked)]
