"""Correlation over a plane of band pairs, for heat maps."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.scoring import correlate
from soilcube.models.search.exhaustive import Space, Winner, target_scores


class Surface(NamedTuple):
    """r as two of a winner's bands vary. The third, if there is one, is held."""

    winner: Winner
    axes: tuple[int, int]
    """Which of i, j and k run along the rows and along the columns."""
    wavelength: NDArray[np.float64]
    r: NDArray[np.float64]


def surfaces(
    space: Space, winner: Winner, target: NDArray[np.float64], ranked: bool
) -> list[Surface]:
    """The whole plane of a two-band index, or the three slices through a triple."""
    formula, count = winner.feature.index.formula, len(space.wavelength)
    best = np.resize(np.searchsorted(space.wavelength, winner.feature.wavelengths), 3)
    scores = target_scores(target[None], ranked)[0]
    planes = []
    for axes in combinations(range(formula.arity), 2):
        candidates = np.tile(best, (count * count, 1))
        candidates[:, axes] = np.indices((count, count)).reshape(2, -1).T
        r = correlate(formula, space.spectra, scores, ranked, candidates)
        for one, other in combinations(range(formula.arity), 2):
            r[candidates[:, one] == candidates[:, other]] = np.nan
        planes.append(Surface(winner, axes, space.wavelength, r.reshape(count, count)))
    return planes
