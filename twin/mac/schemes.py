"""The built-in feedback schemes by name."""

from twin.choices import OneOf
from twin.feedback.memory import WithMemory
from twin.feedback.standard import Doppler, EnhancedType2, Type1, Type2
from twin.learning.two_sided import TwoSided
from twin.parts import FeedbackScheme

SCHEMES = OneOf(
    FeedbackScheme,
    {
        "type1": Type1,
        "type2": Type2,
        "etype2": EnhancedType2,
        "doppler": Doppler,
        "memory": WithMemory,
        "autoencoder": TwoSided,
    },
)
