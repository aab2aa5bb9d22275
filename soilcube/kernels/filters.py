"""A banded linear operator along the spectrum: smoothing, derivatives and plain copies alike."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import aligned, kernel
from soilcube.kernels.decoding import Pixels, copy_row, decode_row
from soilcube.kernels.simd import address, convert, load, prefetch, splat, store

_LANES = 32
_BLOCK = 192


class BandFilter(NamedTuple):
    """Output n is the sum of `weights[n, t]` times input `first[n] + t`, for t below `taps[n]`.

    `first` never decreases.
    """

    first: NDArray[np.int64]
    taps: NDArray[np.int64]
    weights: NDArray[np.float64]


def filter_bands(
    operator: BandFilter, pixels: Pixels, inputs: NDArray[np.intp], span: range, out: NDArray[Any]
) -> None:
    """Filter the bands `inputs` of the pixels in `span`. Outputs that nodata feeds are NaN."""
    ring = aligned((1 << int(operator.taps.max()).bit_length(), _BLOCK), np.float64)
    _filter(pixels, inputs, operator, span.start, len(span), ring, out)


@kernel
def _filter(
    pixels: Pixels,
    inputs: NDArray[np.intp],
    operator: BandFilter,
    start: int,
    length: int,
    ring: NDArray[np.float64],
    out: NDArray[Any],
) -> None:
    # Only the bands under the window are kept decoded, so that they stay in the first-level cache.
    wrap = len(ring) - 1
    for block in range(0, length, _BLOCK):
        count = min(_BLOCK, length - block)
        decoded = 0
        for band in range(len(operator.first)):
            first, taps = operator.first[band], operator.taps[band]
            for new in range(max(decoded, first), first + taps):
                decode_row(
                    pixels, inputs[new], start + block, count, address(ring, (new & wrap) * _BLOCK)
                )
            decoded = max(decoded, first + taps)
            weights = address(operator.weights, band * operator.weights.shape[1])
            # Rows lie too far apart for the CPU to foresee which comes next.
            coming = inputs[min(decoded + 1, len(inputs) - 1)]
            source = address(pixels.stored, coming * pixels.stored.shape[1] + start + block)
            row = address(out, band * out.shape[1] + block)
            for at in range(0, count, _LANES):
                for line in range(at, at + _LANES, 16):
                    prefetch(source, line)
                    prefetch(row, out.shape[1] + line)
                sums = splat(0.0, _LANES)
                for tap in range(taps):
                    sums += weights[tap] * load(ring, ((first + tap) & wrap) * _BLOCK + at, _LANES)
                if at + _LANES <= count:
                    store(row, at, convert(sums, out.dtype))
                else:
                    # The ring is longer than any window, so the row before this one is free.
                    spare = address(ring, ((first - 1) & wrap) * _BLOCK)
                    store(spare, 0, sums)
                    copy_row(spare, count - at, address(row, at))
