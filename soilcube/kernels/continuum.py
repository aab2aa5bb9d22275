"""Continuum removal: each spectrum divided by its upper convex hull over true wavelengths.

A hull's chain of branches is slow, so most bands are ruled out first, for many pixels at once: a
band under the chord between two others is no vertex.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import aligned, helper, kernel
from soilcube.kernels.decoding import Pixels, copy_row, decode_row
from soilcube.kernels.simd import Pointer, address, load, lowest_bit, select, splat, store

_LANES = 16
_BLOCK = 128
# Rows a power of two apart would compete for the same few cache sets.
_STRIDE = _BLOCK + 8
_REACHES = np.array([1, 2, 5, 12, 32, 1 << 20])
_CHORDS = len(_REACHES)
_WORD = 64


class Run(NamedTuple):
    """Neighbouring bands that share a hull, and the chords that each band is tested against."""

    wavelength: NDArray[np.float64]
    ends: NDArray[np.int64]
    """(band, chord, 2): offsets of the chord's two bands in a block."""
    shares: NDArray[np.float64]
    """(band, chord): how far along the chord the band lies."""


class _Room(NamedTuple):
    values: NDArray[np.float64]
    slopes: NDArray[np.float64]
    """(band, lane): the hull's slope after a vertex, and NaN elsewhere."""
    kept: NDArray[np.int64]
    """(word, lane): a bit for each band that may be a vertex."""
    hull_band: NDArray[np.int64]
    hull_x: NDArray[np.float64]
    hull_y: NDArray[np.float64]


def plan_run(wavelength: NDArray[np.float64]) -> Run:
    bands = np.arange(len(wavelength))[:, None]
    left, right = np.maximum(bands - _REACHES, 0), np.minimum(bands + _REACHES, bands[-1])
    between = (left < bands) & (bands < right)
    shares = np.full(left.shape, np.nan)  # A NaN chord rules nothing out.
    along, across = wavelength[bands] - wavelength[left], wavelength[right] - wavelength[left]
    np.divide(along, across, out=shares, where=between)
    return Run(wavelength, np.stack([left, right], axis=-1) * _STRIDE, shares)


def remove_continuum(
    pixels: Pixels,
    inputs: NDArray[np.intp],
    run: Run,
    wanted: NDArray[np.intp],
    span: range,
    out: NDArray[Any],
) -> None:
    """Write the `wanted` bands of a run, whose bands are `inputs`, for the pixels in `span`.

    Nodata takes no part in a hull. A vertex gives 1, and any other band under a hull of zero or
    less gives NaN.
    """
    bands = len(inputs)
    room = _Room(
        aligned((bands, _STRIDE), np.float64),
        aligned((bands, _LANES), np.float64, np.nan),
        aligned((bands // _WORD + 1, _LANES), np.int64),
        np.zeros(bands, np.int64),
        np.zeros(bands),
        np.zeros(bands),
    )
    _remove(pixels, inputs, run, wanted, span.start, len(span), room, out)


@kernel
def _remove(
    pixels: Pixels,
    inputs: NDArray[np.intp],
    run: Run,
    wanted: NDArray[np.intp],
    start: int,
    length: int,
    room: _Room,
    out: NDArray[Any],
) -> None:
    for block in range(0, length, _BLOCK):
        count = min(_BLOCK, length - block)
        for band in range(len(inputs)):
            decode_row(
                pixels, inputs[band], start + block, count, address(room.values, band * _STRIDE)
            )
        for at in range(0, count, _LANES):
            values = address(room.values, at)
            _rule_out(values, run, room.kept)
            for lane in range(min(_LANES, count - at)):
                _trace_hull(address(values, lane), lane, run.wavelength, room)
            _divide(values, run.wavelength, room.slopes)
        for row in range(len(wanted)):
            result = address(room.values, wanted[row] * _STRIDE)
            copy_row(result, count, address(out, row * out.shape[1] + block))


@helper
def _rule_out(values: Pointer, run: Run, kept: NDArray[np.int64]) -> None:
    ends, shares = address(run.ends, 0), address(run.shares, 0)
    bands = len(run.wavelength)
    for word in range(len(kept)):
        bits = splat(0, _LANES)
        for band in range(word * _WORD, min((word + 1) * _WORD, bands)):
            highest = splat(-np.inf, _LANES)
            for chord in range(band * _CHORDS, (band + 1) * _CHORDS):
                left = load(values, ends[2 * chord], _LANES)
                right = load(values, ends[2 * chord + 1], _LANES)
                highest = max(highest, left + (right - left) * shares[chord])
            keep = load(values, band * _STRIDE, _LANES) > highest
            bits = select(keep, bits | 1 << (band - word * _WORD), bits)
        store(kept, word * _LANES, bits)


@helper
def _trace_hull(values: Pointer, lane: int, wavelength: NDArray[np.float64], room: _Room) -> None:
    """Andrew's monotone chain over one pixel's remaining bands."""
    bands, xs, ys = address(room.hull_band, 0), address(room.hull_x, 0), address(room.hull_y, 0)
    centres, slopes = address(wavelength, 0), address(room.slopes, lane)
    top = -1
    for word in range(len(room.kept)):
        bits = room.kept[word, lane]
        while bits:
            band = word * _WORD + lowest_bit(bits)
            bits &= bits - 1
            x, y = centres[band], values[band * _STRIDE]
            while top > 0 and (ys[top] - ys[top - 1]) * (x - xs[top - 1]) <= (y - ys[top - 1]) * (
                xs[top] - xs[top - 1]
            ):
                top -= 1
            top += 1
            bands[top], xs[top], ys[top] = band, x, y
    for vertex in range(top):
        slopes[bands[vertex] * _LANES] = (ys[vertex + 1] - ys[vertex]) / (
            xs[vertex + 1] - xs[vertex]
        )
    if top >= 0:
        slopes[bands[top] * _LANES] = 0.0


@helper
def _divide(values: Pointer, wavelength: NDArray[np.float64], slopes: NDArray[np.float64]) -> None:
    nothing = splat(np.nan, _LANES)
    slope = hull = nothing
    previous = wavelength[0]
    for band in range(len(wavelength)):
        value, new_slope = load(values, band * _STRIDE, _LANES), load(slopes, band * _LANES, _LANES)
        store(slopes, band * _LANES, nothing)
        vertex = new_slope >= -np.inf
        hull = select(vertex, value, hull + slope * (wavelength[band] - previous))
        slope = select(vertex, new_slope, slope)
        previous = wavelength[band]
        below = select(hull > 0.0, value / hull, nothing)
        store(values, band * _STRIDE, select(value >= hull, 1.0, below))
