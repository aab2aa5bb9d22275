"""The band search, written the slow and obvious way with SciPy."""

from fractions import Fraction
from itertools import permutations

import numpy as np
from scipy import stats

# Each formula, and the two bands of which only the ascending order is searched.
STUDY = {
    "ndvi": (lambda i, j: (i - j) / (i + j), (0, 1)),
    "dsi": (lambda i, j: i - j, (0, 1)),
    "rsi": (lambda i, j: i / j, None),
    "savi": (lambda i, j: (1 + 0.5) * (i - j) / (i + j + 0.5), (0, 1)),
    "evi": (lambda i, j, k: 2.5 * (k - j) / (k + 6 * j - 7.5 * i + 1), None),
    "nsi": (lambda i, j, k: (k - j) / i, (1, 2)),
    "sipi": (lambda i, j, k: (k - i) / (k - j), (1, 2)),
    "tsi": (lambda i, j, k: 0.5 * (120 * (k - i) - 200 * (j - i)), None),
    "abi1": (lambda i, j, k: (j + k) / i, (1, 2)),
    "abi2": (lambda i, j, k: (i - j) - (j - k), (0, 2)),
    "abi3": (lambda i, j, k: (j - k) / ((i - j) - (j - k)), (0, 2)),
    "abi4": (lambda i, j, k: (j - k) / (i + j + k), (1, 2)),
}


def candidates(formula, spectra):
    """The bands and values of every candidate that is finite and not constant."""
    function, swap = formula
    bands = np.array(list(permutations(range(len(spectra)), function.__code__.co_argcount)))
    if swap:
        bands = bands[bands[:, swap[0]] < bands[:, swap[1]]]
    with np.errstate(all="ignore"):
        values = function(*spectra[bands.T])
    usable = np.isfinite(values).all(axis=1) & (values != values[:, :1]).any(axis=1)
    return bands[usable], values[usable]


def ranking(formula, spectra, target, ranked=True):
    """Every candidate's bands and r, best first. Ties are found in exact arithmetic."""
    bands, values = candidates(formula, spectra)
    if not len(bands):
        return bands, np.empty(0)
    if ranked:
        values, target = stats.rankdata(values, axis=1), stats.rankdata(target)
    r = stats.pearsonr(values, target[None], axis=1).statistic
    strength = np.abs(r)
    if ranked:
        x, y = ((2 * ranks - len(target) - 1).astype(np.int64) for ranks in (values, target))
        sums = zip((x @ y).tolist(), (x * x).sum(axis=1).tolist(), strict=True)
        strength = [Fraction(product**2, squares) for product, squares in sums]
    order = sorted(range(len(r)), key=strength.__getitem__, reverse=True)
    return bands[order], r[order]


def assert_same(found, expected, top):
    """Both are (bands, r)."""
    assert np.asarray(found[0]).tolist() == expected[0][:top].tolist()
    np.testing.assert_allclose(found[1], expected[1][:top], rtol=0, atol=1e-12)
