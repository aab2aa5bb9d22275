"""90% intervals from held-out errors."""

import math

import numpy as np
from numpy.typing import NDArray

COVERAGE = 0.9


def half_width(errors: NDArray[np.float64]) -> float:
    """The conformal quantile of absolute errors. With fewer than nine, the largest."""
    rank = min(math.ceil(COVERAGE * (len(errors) + 1)), len(errors))
    return float(np.sort(np.abs(errors))[rank - 1])


def held_out_half_widths(
    errors: NDArray[np.float64], folds: NDArray[np.intp]
) -> NDArray[np.float64]:
    """For each row, the half-width that the other folds' errors give."""
    widths = np.empty(len(errors))
    for fold in np.unique(folds):
        widths[folds == fold] = half_width(errors[folds != fold])
    return widths
