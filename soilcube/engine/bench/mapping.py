"""The kernels that make a map, beside SciPy and XGBoost."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soilcube.bands import Bands
from soilcube.engine.bench.timing import Measurement, best_seconds
from soilcube.engine.simulation import sample_spectra
from soilcube.kernels.decoding import Pixels
from soilcube.models.methods.boosting import flatten
from soilcube.models.preprocessing import Preprocessing, Transform

PIXELS = 256 * 256
_SEED = 2027


def compare(
    benchmark: str, case: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any]
) -> Measurement:
    """Time two ways to process `PIXELS` pixels."""
    seconds = best_seconds(ours, theirs, repeats=5)
    return Measurement(benchmark, case, "pixels/s", PIXELS / seconds[0], peer, PIXELS / seconds[1])


def tile_transform(name: str) -> tuple[NDArray[np.float64], NDArray[np.float32], Callable[[], Any]]:
    """Wavelengths, a tile of 150 bands as (band, pixel), and a call that preprocesses it."""
    wavelength, spectra, _ = sample_spectra(PIXELS, 150, _SEED)
    tile = spectra.astype(np.float32)
    transform = Transform(Preprocessing(name), Bands.arrange(wavelength)[0])
    return wavelength, tile, partial(transform, Pixels(tile), np.float32)


def _filter(name: str) -> Measurement:
    from scipy.signal import savgol_filter

    wavelength, tile, ours = tile_transform(name)
    # SciPy is given the layout that suits it, with each pixel's spectrum in one piece.
    step, by_pixel = wavelength[1] - wavelength[0], np.ascontiguousarray(tile.T)
    theirs = partial(savgol_filter, by_pixel, 11, 2, int(name == "derivative"), step)
    return compare("filters", f"{name}, 150 bands", ours, "SciPy savgol_filter", theirs)


def _trees(count: int, depth: int) -> Measurement:
    import xgboost

    generator = np.random.default_rng(_SEED)
    features = generator.standard_normal((12, PIXELS), np.float32)
    by_pixel = np.ascontiguousarray(features.T)
    rows = by_pixel[:1000]
    target = np.sin(rows).sum(axis=1) + generator.standard_normal(len(rows))
    parameters = {"max_depth": depth, "eta": 0.03, "nthread": 1}
    booster = xgboost.train(parameters, xgboost.DMatrix(rows, target, nthread=1), count)
    ours, theirs = (
        partial(flatten(booster).predict, features),
        partial(booster.inplace_predict, by_pixel),
    )
    return compare(
        "trees", f"{count} trees of depth {depth}", ours, "XGBoost inplace_predict", theirs
    )


def filter_cases(cores: int) -> Iterator[Callable[[], Measurement]]:
    yield from (partial(_filter, name) for name in ("smooth", "derivative"))


def tree_cases(cores: int) -> Iterator[Callable[[], Measurement]]:
    yield from (partial(_trees, *size) for size in ((135, 3), (500, 6)))
