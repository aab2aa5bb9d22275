"""Weighted sums of a Matérn 3/2 kernel between pixels and samples, in float32."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.compiler import aligned, kernel, round_up
from soilcube.kernels.dense import LANES, ROWS, centre_block, products, whole_rows
from soilcube.kernels.elementary import exp_less_one
from soilcube.kernels.simd import address, convert, fused, load, root, splat, store


class Expansion(NamedTuple):
    """Samples laid out for evaluation. Build one with `lay_out`."""

    centre: NDArray[np.float32]
    scale: NDArray[np.float32]
    rows: NDArray[np.float32]
    """With `squares`, these make a centred pixel's squared distance, less its own square."""
    squares: NDArray[np.float32]
    weights: NDArray[np.float64]
    """Large, and they cancel: rounded to float32, they would shift every prediction."""


def lay_out(
    centre: NDArray[np.float64],
    scale: NDArray[np.float64],
    samples: NDArray[np.float64],
    weights: NDArray[np.float64],
) -> Expansion:
    """`samples` are (sample, feature), already centred and scaled."""
    return Expansion(
        centre.astype(np.float32),
        scale.astype(np.float32),
        whole_rows((-2 * samples * scale).astype(np.float32)),
        whole_rows((samples**2).sum(axis=1).astype(np.float32)),
        whole_rows(weights),
    )


@kernel
def _sum(
    model: Expansion,
    features: NDArray[np.float32],
    room: NDArray[np.float32],
    out: NDArray[np.float64],
) -> None:
    width, length = features.shape
    block, distances = address(room, 0), address(room, width * LANES)
    for start in range(0, length, LANES):
        centre_block(features, model.centre, start, min(LANES, length - start), block)
        own = splat(np.float32(0), LANES)
        for feature in range(width):
            scaled = load(block, feature * LANES, LANES) * model.scale[feature]
            own = fused(scaled, scaled, own)
        for first in range(0, len(model.weights), ROWS):
            rows, squares = address(model.rows, first * width), address(model.squares, first)
            for row, partial in enumerate(products(rows, width, block, squares)):
                store(distances, (first + row) * LANES, root(max(partial + own, 0.0)))
        sums = splat(0.0, LANES)
        for sample in range(len(model.weights)):
            distance = min(load(distances, sample * LANES, LANES), 80.0)
            decay = exp_less_one(0.0 - distance)
            term = convert(fused(distance, decay + 1.0, decay), np.float64)
            sums = fused(term, model.weights[sample], sums)
        store(out, start, sums)


def sum_kernels(model: Expansion, features: NDArray[np.float32]) -> NDArray[np.float64]:
    """The weighted sum of (1 + r) exp(-r) - 1 over the samples, for (feature, pixel) values.

    Weights are large and cancel, so the 1 is left out of each term to keep its precision.
    """
    width, length = features.shape
    out = np.empty(round_up(length, LANES))
    _sum(model, features, aligned((width + len(model.weights), LANES), np.float32), out)
    return out[:length]
