"""90% intervals from held-out errors."""

import math

import numpy as np
from numpy.typing import NDArray

COVERAGE = 0.9


def half_width(errors: NDArray[np.float64]) -> float:
    """The conformal quantile of absolute errors. With fewer than nine, the largest."""
    rank = min(math.ceil(COVERAGE * (len(errors) + 1)), len(errors))
    return float(np.sort(np.abs(errors))[rank - 1])
