"""Pixels moved from one grid to another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import kernel
from soilcube.kernels.decoding import Pixels, decode_row, physical
from soilcube.kernels.simd import address


@kernel
def gather(
    source: NDArray[Any], origins: NDArray[np.int32], places: NDArray[np.int32], out: NDArray[Any]
) -> None:
    """`out[:, places] = source[:, origins]`, for C-contiguous (band, pixel) arrays."""
    for band in range(len(source)):
        row, target = address(source, band * source.shape[1]), address(out, band * out.shape[1])
        for number in range(len(places)):
            target[places[number]] = row[origins[number]]


@kernel
def interpolate(
    pixels: Pixels,
    origins: NDArray[np.int32],
    weights: NDArray[np.float32],
    places: NDArray[np.int32],
    out: NDArray[Any],
) -> None:
    """Like `gather`, with a weighted mean of each row of `origins`. Nodata takes no part."""
    for band in range(len(pixels.stored)):
        row = address(pixels.stored, band * pixels.stored.shape[1])
        for number in range(len(places)):
            total = weight = 0.0
            for corner in range(origins.shape[1]):
                value = physical(pixels, row[origins[number, corner]])
                if not np.isnan(value):
                    total += value * weights[number, corner]
                    weight += weights[number, corner]
            out[band, places[number]] = total / weight


@kernel
def add_to_cells(
    pixels: Pixels,
    keep: NDArray[np.float64],
    first: tuple[int, int],
    side: int,
    room: NDArray[np.float64],
    sums: NDArray[np.float64],
    counts: NDArray[np.float32],
) -> None:
    """Add a block of pixels to the (band, row, column) cells, `side` pixels wide, that they lie in.

    `keep` has the block's shape, with 1 for a pixel that counts and NaN for one that does not.
    `first` is the block's corner, in pixels from the cells'. `room` is three rows of zeros.
    """
    height, width = keep.shape
    values, down, known = address(room, 0), address(room, width), address(room, 2 * width)
    for band in range(len(sums)):
        for row in range(height):
            decode_row(pixels, band, row * width, width, values)
            kept = address(keep, row * width)
            for column in range(width):
                value = values[column] * kept[column]
                down[column] += 0.0 if np.isnan(value) else value
                known[column] += 0.0 if np.isnan(value) else 1.0
            if (first[0] + row + 1) % side and row + 1 < height:
                continue
            cell = (band * sums.shape[1] + (first[0] + row) // side) * sums.shape[2] + first[
                1
            ] // side
            cell_sums, cell_counts = address(sums, cell), address(counts, cell)
            stop = side - first[1] % side
            for number in range((first[1] % side + width - 1) // side + 1):
                total = count = 0.0
                for column in range(max(stop - side, 0), min(stop, width)):
                    total += down[column]
                    count += known[column]
                    down[column] = known[column] = 0.0
                cell_sums[number] += total
                cell_counts[number] += count
                stop += side
