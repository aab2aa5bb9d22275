"""Whether pixels lie near any training sample, in weighted feature space."""

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import aligned, kernel
from soilcube.kernels.simd import address, lane_bits, load, splat

_LANES = 32
_FEATURES_BETWEEN_LOOKS = 16


@kernel
def _within(
    features: NDArray[np.float32],
    weights: NDArray[np.float32],
    samples: NDArray[np.float32],
    squared_radius: np.float32,
    block: NDArray[np.float32],
    out: NDArray[np.bool_],
) -> None:
    width = len(weights)
    sample = 0
    for start in range(0, len(out), _LANES):
        count = min(_LANES, len(out) - start)
        complete = (1 << count) - 1
        for feature in range(width):
            source, row = (
                address(features, feature * len(out) + start),
                address(block, feature * _LANES),
            )
            for pixel in range(count):
                row[pixel] = source[pixel] * weights[feature]
            complete &= lane_bits(load(row, 0, _LANES) >= -np.inf)
        far = complete
        # Neighbouring pixels are alike, so the search starts at the sample that ended the last.
        for _ in range(len(samples)):
            point = address(samples, sample * width)
            squares = splat(np.float32(0), _LANES)
            reached = far
            for first in range(0, width, _FEATURES_BETWEEN_LOOKS):
                for feature in range(first, min(first + _FEATURES_BETWEEN_LOOKS, width)):
                    difference = load(block, feature * _LANES, _LANES) - point[feature]
                    squares += difference * difference
                # Sums only grow, so a sample is given up once it is too far from every pixel.
                reached &= lane_bits(squares <= squared_radius)
                if not reached:
                    break
            far &= ~reached
            if not far:
                break
            sample = sample + 1 if sample + 1 < len(samples) else 0
        for pixel in range(count):
            out[start + pixel] = (complete & ~far) >> pixel & 1


def within(
    features: NDArray[np.float32],
    weights: NDArray[np.float32],
    samples: NDArray[np.float32],
    radius: float,
) -> NDArray[np.bool_]:
    """For (feature, pixel) values: does a row of `samples`, already weighted, lie within `radius`?

    A pixel with a missing feature is near nothing.
    """
    out = np.empty(features.shape[1], np.bool_)
    block = aligned((len(weights), _LANES), np.float32)
    _within(features, weights, samples, np.float32(radius**2), block, out)
    return out
