"""Slope and roughness, by Horn's method."""

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import helper, kernel
from soilcube.kernels.simd import address

# atan(t) / t in powers of t², highest first, to 2e-8 on 0 to 1 (Abramowitz and Stegun, 4.4.49).
# libm's arctangent is a call, which would keep the loop from being vectorised.
_SERIES = (
    *(0.0028662257, -0.0161657367, 0.0429096138, -0.0752896400, 0.1065626393),
    *(-0.1420889944, 0.1999355085, -0.3333314528, 1.0),
)
_IN_DEGREES = np.degrees(_SERIES).astype(np.float32)
_ONE, _RIGHT_ANGLE = np.float32(1), np.float32(90)


@kernel
def horn(
    elevation: NDArray[np.float32],
    widths: NDArray[np.float64],
    heights: NDArray[np.float64],
    slope: NDArray[np.float32],
    roughness: NDArray[np.float32],
) -> None:
    """Slope in degrees, and 1/cos(slope), from elevations with a margin of one pixel.

    Arrays are C-contiguous. `widths` and `heights` are the cells' sizes in each row, in the
    elevation's unit. A pixel may lack one neighbour; with more missing, it is NaN.
    """
    height, width = slope.shape
    for row in range(height):
        above = address(elevation, row * (width + 2))
        level = address(elevation, (row + 1) * (width + 2))
        below = address(elevation, (row + 2) * (width + 2))
        angles, ratios = address(slope, row * width), address(roughness, row * width)
        across, down = np.float32(0.125 / widths[row]), np.float32(0.125 / heights[row])
        gaps = 0
        for x in range(width):
            # Differences come first: sums of large heights would round away a gentle slope.
            falling, rising = below[x + 2] - above[x], above[x + 2] - below[x]
            east, south = level[x + 2] - level[x], below[x + 1] - above[x + 1]
            p = (falling + rising + (east + east)) * across
            q = (falling - rising + (south + south)) * down
            squared = p * p + q * q + (level[x + 1] - level[x + 1])  # NaN if the centre is.
            angles[x], ratios[x] = _angle(squared), np.sqrt(_ONE + squared)
            gaps += np.isnan(squared)
        for x in range(width if gaps else 0):
            if np.isnan(ratios[x]) and not np.isnan(level[x + 1]):
                squared = _beside_a_gap(elevation, row, x, widths[row], heights[row])
                angles[x], ratios[x] = _angle(squared), np.sqrt(_ONE + squared)


@helper
def _angle(squared: np.float32) -> np.float32:
    """In degrees, from the square of its tangent."""
    steep = squared > _ONE
    reduced = _ONE / squared if steep else squared
    series = _IN_DEGREES[0]
    for term in range(1, len(_SERIES)):
        series = series * reduced + _IN_DEGREES[term]
    angle: np.float32 = series * np.sqrt(reduced)
    return _RIGHT_ANGLE - angle if steep else angle


@helper
def _beside_a_gap(
    elevation: NDArray[np.float32], row: int, column: int, width: float, height: float
) -> np.float32:
    """The squared gradient, with each side's mean taken over the cells that it has."""
    missing = 0
    for y in range(row, row + 3):
        for x in range(column, column + 3):
            missing += np.isnan(elevation[y, x])
    if missing > 1:
        return np.float32(np.nan)
    p = _side(elevation, row, column + 2, 1, 0) - _side(elevation, row, column, 1, 0)
    q = _side(elevation, row + 2, column, 0, 1) - _side(elevation, row, column, 0, 1)
    return np.float32((p / (2 * width)) ** 2 + (q / (2 * height)) ** 2)


@helper
def _side(elevation: NDArray[np.float32], row: int, column: int, down: int, across: int) -> float:
    total = weights = 0.0
    for step in range(3):
        value, weight = elevation[row + step * down, column + step * across], 1.0 + step % 2
        if not np.isnan(value):
            total += weight * value
            weights += weight
    return total / weights
