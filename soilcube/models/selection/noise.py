"""Bands that hold more noise than spectrum, such as water-vapour bands that nobody flagged."""

import numpy as np
from numpy.typing import NDArray

from soilcube.bands import Bands

# Such a band jumps from its neighbours by this share of the spectra's level, and by this many
# times what the usual band does.
_SHARE_OF_LEVEL = 0.05
_TIMES_THE_USUAL = 5


def without_noisy(bands: Bands, spectra: NDArray[np.float64]) -> Bands:
    """`bands`, with the noisy ones of (band, sample) spectra flagged bad. No target is used."""
    noise = np.zeros(len(bands))
    for run in bands.runs():
        if len(run) > 2:
            # For independent noise, a second difference has six times the variance.
            inner = np.diff(spectra[run], 2, axis=0).std(axis=1) / np.sqrt(6)
            noise[run] = np.pad(inner, 1, mode="edge")
    level, usual = np.median(np.abs(spectra[bands.good])), np.median(noise[bands.good])
    return bands.without(noise > max(_SHARE_OF_LEVEL * level, _TIMES_THE_USUAL * usual))
