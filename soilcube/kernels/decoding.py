"""Stored values to physical ones. Samples and pixels both pass through here."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import helper, kernel
from soilcube.kernels.simd import Pointer, address

_BLOCK = 256
_FEWEST_BANDS_TO_CALL_FLAT = 3


class Pixels(NamedTuple):
    """Stored values as C-contiguous (band, pixel), and their meaning. NaN is never data."""

    stored: NDArray[Any]
    scale: float = 1.0
    offset: float = 0.0
    nodata: float = np.nan


@helper
def physical(pixels: Pixels, stored: float) -> float:
    value = np.float64(stored) * pixels.scale + pixels.offset
    return float(value) if (stored != pixels.nodata) & (abs(value) < np.inf) else np.nan


@helper
def decode_row(pixels: Pixels, band: int, start: int, count: int, out: Pointer) -> None:
    row = address(pixels.stored, band * pixels.stored.shape[1] + start)
    for pixel in range(count):
        out[pixel] = physical(pixels, row[pixel])


@helper
def copy_row(source: Pointer, count: int, out: Pointer) -> None:
    for pixel in range(count):
        out[pixel] = source[pixel]


@kernel
def _decode(pixels: Pixels, out: NDArray[np.float64]) -> None:
    for band in range(len(out)):
        decode_row(pixels, band, 0, out.shape[1], address(out, band * out.shape[1]))


def decode(pixels: Pixels) -> NDArray[np.float64]:
    """Physical values, with NaN for nodata."""
    out = np.empty(pixels.stored.shape)
    _decode(pixels, out)
    return out


@kernel
def _clear_unless_blank(
    pixels: Pixels, bands: NDArray[np.intp], may_be_fill: bool, blank: NDArray[np.uint8]
) -> None:
    length = len(blank)
    for start in range(0, length, _BLOCK):
        flags, first = address(blank, start), address(pixels.stored, bands[0] * length + start)
        for band in bands:
            row = address(pixels.stored, band * length + start)
            remaining = False
            for pixel in range(min(_BLOCK, length - start)):
                value = physical(pixels, row[pixel])
                fill = may_be_fill & (value <= 0) & (row[pixel] == first[pixel])
                flags[pixel] &= np.isnan(value) | fill
                remaining |= flags[pixel] != 0
            if not remaining:
                break


def blank_pixels(
    pixels: Pixels, reflectance: bool, bands: NDArray[np.intp] | None = None
) -> NDArray[np.bool_]:
    """Pixels with no spectrum: nodata in every band, or one value of zero or less throughout.

    The second kind is fill that its file did not declare. Only `reflectance` can be judged so.
    """
    blank = np.ones(pixels.stored.shape[1], np.bool_)
    bands = np.arange(len(pixels.stored)) if bands is None else bands
    may_be_fill = reflectance and len(bands) >= _FEWEST_BANDS_TO_CALL_FLAT
    _clear_unless_blank(pixels, bands, may_be_fill, blank.view(np.uint8))
    return blank
