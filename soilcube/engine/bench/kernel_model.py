"""The kernel regressor with its applicability layer, beside scikit-learn's with none."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from soilcube.engine.bench import mapping
from soilcube.engine.bench.timing import Measurement
from soilcube.engine.simulation import sample_spectra
from soilcube.models.methods.learners import Kernel, Rows
from soilcube.models.validation.applicability import Applicability
from soilcube.models.validation.folds import shuffled

_SEED = 2027
_ALPHA = 1e-2
# Both sides work in blocks, as a map does. Whole, the peer's kernel matrix would leave the cache.
_BLOCK = 1024


def _kernel(samples: int, bands: int) -> Measurement:
    from sklearn.kernel_ridge import KernelRidge

    _, spectra, target = sample_spectra(samples + mapping.PIXELS, bands, _SEED)
    features, target = spectra[:, :samples].astype(np.float32), target[:samples]
    rows = Rows(features, target, components=1)
    regressor, importance = Kernel("bands", [2.0], [_ALPHA]).fit(rows, 0)
    area = Applicability.fit(features, importance, shuffled(samples, None, _SEED).folds)
    peer = KernelRidge(alpha=_ALPHA, kernel="rbf").fit(rows.values, rows.target)

    pixels = spectra[:, samples:].astype(np.float32)
    parts = np.split(pixels, range(_BLOCK, mapping.PIXELS, _BLOCK), axis=1)
    blocks = [np.ascontiguousarray(part) for part in parts]
    by_pixel = [np.ascontiguousarray(rows.standardise(part)) for part in parts]
    return mapping.compare(
        "kernel",
        f"{samples} samples, {bands} bands, with applicability",
        lambda: [(regressor.predict(block), area.contains(block)) for block in blocks],
        "scikit-learn KernelRidge, float64",
        lambda: [peer.predict(block) for block in by_pixel],
    )


def kernel_cases(cores: int) -> Iterator[Callable[[], Measurement]]:
    yield partial(_kernel, 500, 150)
