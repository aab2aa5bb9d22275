"""A raster's values between its pixels' centres."""

import math

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import helper, kernel

# In pixels. Rounding in a transform must not give a neighbour any weight.
_HAIR = 1e-7


@kernel
def bilinear_means(
    source: NDArray[np.float32],
    corner: tuple[int, int],
    columns: NDArray[np.float64],
    rows: NDArray[np.float64],
    side: int,
    strict: bool,
    out: NDArray[np.float32],
) -> None:
    """Fill each pixel of `out` with the mean of the values at its `side` by `side` points.

    `source` is a window whose first row and column are `corner`; `columns` and `rows` place the
    points on its raster. NaN takes no part, or with `strict` spoils whatever it would weigh on.
    """
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            total, count = 0.0, 0
            for y in range(row * side, (row + 1) * side):
                for x in range(column * side, (column + 1) * side):
                    value = _between(source, corner, columns[y, x], rows[y, x], strict)
                    if strict or not np.isnan(value):
                        total += value
                        count += 1
            out[row, column] = total / count if count else np.nan


@helper
def _between(
    source: NDArray[np.float32], corner: tuple[int, int], x: float, y: float, strict: bool
) -> float:
    top, left = corner
    height, width = source.shape
    if not (top + 1 <= y < top + height - 1 and left + 1 <= x < left + width - 1):
        return np.nan
    if np.isnan(source[math.floor(y) - top, math.floor(x) - left]):
        return np.nan
    row, column = math.floor(y - 0.5), math.floor(x - 0.5)
    down, across = y - 0.5 - row, x - 0.5 - column
    total = weights = 0.0
    for i in range(2):
        for j in range(2):
            weight = (down if i else 1 - down) * (across if j else 1 - across)
            value = source[row - top + i, column - left + j]
            if weight > _HAIR and (strict or not np.isnan(value)):
                total += weight * value
                weights += weight
    return total / weights
