"""The Diebold-Mariano test, with Harvey, Leybourne and Newbold's correction for small samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr


class Comparison(NamedTuple):
    statistic: float
    """Negative where the first forecast is the better."""
    p: float
    """Two-sided. NaN if the test cannot be made."""
    overlap_ignored: bool = False
    """Whether the variance was not positive, and was taken as for a horizon of 1."""


def diebold_mariano(
    errors: NDArray[np.float64], rival: NDArray[np.float64], steps: NDArray[np.int64], horizon: int
) -> Comparison:
    """Compare squared errors of forecasts made at the given time steps.

    Forecasts from one time count as one, since stations share their weather.
    """
    places = steps - steps.min()
    made = np.bincount(places) > 0
    losses, count = np.bincount(places, errors**2 - rival**2), int(made.sum())
    mean = losses.sum() / count
    centred = np.where(made, losses - mean, 0)
    if count <= horizon or not centred.any():
        return Comparison(np.nan, np.nan)
    covariances = [centred[lag:] @ centred[: len(centred) - lag] for lag in range(horizon)]
    variance = (2 * sum(covariances) - covariances[0]) / count**2
    if variance <= 0:
        return diebold_mariano(errors, rival, steps, 1)._replace(overlap_ignored=True)
    correction = (count + 1 - 2 * horizon + horizon * (horizon - 1) / count) / count
    statistic = float(mean * np.sqrt(correction / variance))
    return Comparison(statistic, float(2 * stdtr(count - 1, -abs(statistic))))
