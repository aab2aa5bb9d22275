"""Absorbance and the standard normal variate."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import aligned, kernel
from soilcube.kernels.decoding import Pixels, copy_row, decode_row
from soilcube.kernels.elementary import logarithm
from soilcube.kernels.simd import address, load, store

_LANES = 8
_BLOCK = 256


def absorbance(pixels: Pixels, inputs: NDArray[np.intp], span: range, out: NDArray[Any]) -> None:
    """log10(1 / R) of the bands `inputs`, for the pixels in `span`. NaN where R is 0 or less."""
    _absorbance(pixels, inputs, span.start, len(span), aligned((_BLOCK,), np.float64, 1.0), out)


@kernel
def _absorbance(
    pixels: Pixels,
    inputs: NDArray[np.intp],
    start: int,
    length: int,
    room: NDArray[np.float64],
    out: NDArray[Any],
) -> None:
    row = address(room, 0)
    for band in range(len(inputs)):
        for block in range(0, length, _BLOCK):
            count = min(_BLOCK, length - block)
            decode_row(pixels, inputs[band], start + block, count, row)
            for at in range(0, count, _LANES):
                store(row, at, logarithm(load(row, at, _LANES)) * (-1 / np.log(10.0)))
            copy_row(row, count, address(out, band * out.shape[1] + block))


def standard_normal_variate(
    wanted: NDArray[np.intp],
    pixels: Pixels,
    inputs: NDArray[np.intp],
    span: range,
    out: NDArray[Any],
) -> None:
    """The `wanted` ones of the bands `inputs`, less their spectrum's mean, over its deviation.

    Nodata takes no part. A flat spectrum gives NaN.
    """
    room = aligned((len(inputs) + 3, _BLOCK + _LANES), np.float64, fill=None)
    _standardise(pixels, inputs, wanted, span.start, len(span), room, out)


@kernel
def _standardise(
    pixels: Pixels,
    inputs: NDArray[np.intp],
    wanted: NDArray[np.intp],
    start: int,
    length: int,
    room: NDArray[np.float64],
    out: NDArray[Any],
) -> None:
    bands, stride = len(inputs), room.shape[1]
    known, mean = address(room, bands * stride), address(room, (bands + 1) * stride)
    spread = address(room, (bands + 2) * stride)
    for block in range(0, length, _BLOCK):
        count = min(_BLOCK, length - block)
        room[bands:] = 0.0
        for band in range(bands):
            row = address(room, band * stride)
            decode_row(pixels, inputs[band], start + block, count, row)
            for pixel in range(count):
                known[pixel] += 0.0 if np.isnan(row[pixel]) else 1.0
                mean[pixel] += 0.0 if np.isnan(row[pixel]) else row[pixel]
        for pixel in range(count):
            mean[pixel] /= known[pixel]
        for band in range(bands):
            row = address(room, band * stride)
            for pixel in range(count):
                spread[pixel] += 0.0 if np.isnan(row[pixel]) else (row[pixel] - mean[pixel]) ** 2
        for pixel in range(count):
            deviation = np.sqrt(spread[pixel] / (known[pixel] - 1))
            spread[pixel] = 1 / deviation if deviation > 1e-12 * abs(mean[pixel]) else np.nan
        for number, band in enumerate(wanted):
            row, target = address(room, band * stride), address(out, number * out.shape[1] + block)
            for pixel in range(count):
                target[pixel] = (row[pixel] - mean[pixel]) * spread[pixel]
