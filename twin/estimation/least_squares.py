"""The least-squares estimator."""

from typing import ClassVar

from twin.arrays import Complex
from twin.exchange import Measurement
from twin.parts import Estimator


class LeastSquares(Estimator):
    """Reports on the pilots as they were received."""

    remembers: ClassVar[bool] = False
    sees_antennas: ClassVar[bool] = True

    def estimate(self, measurement: Measurement) -> Complex:
        return measurement.received
