"""Matrix products over pixels. Each pixel's sums run in one order, which BLAS does not promise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import aligned, helper, kernel, round_up
from soilcube.kernels.decoding import copy_row
from soilcube.kernels.simd import Pointer, Vector, address, fused, load, splat, store

LANES = 16
ROWS = 6
"""Rows of a matrix that meet a block at once. In float32, their sums just fit in registers."""


@helper
def centre_block(
    features: NDArray[Any], centre: NDArray[Any], start: int, count: int, block: Pointer
) -> None:
    """Fill (feature, lane) with some pixels' features less `centre`, and 0 where one is missing."""
    for feature in range(len(centre)):
        source = address(features, feature * features.shape[1] + start)
        for pixel in range(count):
            value = source[pixel] - centre[feature]
            block[feature * LANES + pixel] = 0 if np.isnan(value) else value


@helper
def products(rows: Pointer, width: int, block: Pointer, starts: Pointer) -> tuple[Vector, ...]:
    """`starts` plus the products of six rows, each `width` long, with a block."""
    a, b, c = splat(starts[0], LANES), splat(starts[1], LANES), splat(starts[2], LANES)
    d, e, f = splat(starts[3], LANES), splat(starts[4], LANES), splat(starts[5], LANES)
    for at in range(width):
        column = load(block, at * LANES, LANES)
        a, b = fused(column, rows[at], a), fused(column, rows[width + at], b)
        c, d = fused(column, rows[2 * width + at], c), fused(column, rows[3 * width + at], d)
        e, f = fused(column, rows[4 * width + at], e), fused(column, rows[5 * width + at], f)
    return a, b, c, d, e, f


def whole_rows(array: NDArray[Any]) -> NDArray[Any]:
    """An array with zeros added, up to a multiple of `ROWS` rows."""
    result = np.zeros((round_up(len(array), ROWS), *array.shape[1:]), array.dtype)
    result[: len(array)] = array
    return result


@kernel
def _affine(
    features: NDArray[Any],
    centre: NDArray[Any],
    weights: NDArray[Any],
    biases: NDArray[Any],
    room: NDArray[Any],
    out: NDArray[Any],
) -> None:
    width, length = features.shape
    block, spare = address(room, LANES), address(room, 0)
    for start in range(0, length, LANES):
        count = min(LANES, length - start)
        centre_block(features, centre, start, count, block)
        for first in range(0, len(out), ROWS):
            sums = products(address(weights, first * width), width, block, address(biases, first))
            for row in range(min(ROWS, len(out) - first)):
                target = address(out, (first + row) * length + start)
                if count == LANES:
                    store(target, 0, sums[row])
                else:
                    store(spare, 0, sums[row])
                    copy_row(spare, count, target)


def affine(
    features: NDArray[Any], centre: NDArray[Any], weights: NDArray[Any], biases: NDArray[Any]
) -> NDArray[Any]:
    """`weights @ (features - centre) + biases` for C-contiguous (feature, pixel) values.

    A missing feature counts as its centre. The sums have the type of `weights`.
    """
    out = np.empty((len(weights), features.shape[1]), weights.dtype)
    room = aligned((len(features) + 1, LANES), weights.dtype)
    _affine(features, centre, whole_rows(weights), whole_rows(biases.astype(out.dtype)), room, out)
    return out
