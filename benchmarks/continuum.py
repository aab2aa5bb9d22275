"""Continuum removal beside gfit and Spectral Python: `python benchmarks/continuum.py`."""

from functools import partial

import numpy as np
from gfit.util import remove_hull
from spectral import remove_continuum
from threadpoolctl import threadpool_limits

from soilcube.engine.bench import mapping
from soilcube.engine.bench.timing import best_seconds

# Spectral Python is slow, and its cost is the same for each pixel.
SPECTRAL_PIXELS = 4096


def main():
    wavelength, tile, ours = mapping.tile_transform("continuum")
    # The peers are given the layout and the type that suit them.
    by_pixel = np.ascontiguousarray(tile.T, np.float64)
    few = by_pixel[:SPECTRAL_PIXELS]
    contenders = {
        "soilcube": (ours, len(by_pixel)),
        "gfit": (partial(remove_hull, by_pixel, vb=False), len(by_pixel)),
        "Spectral Python": (partial(remove_continuum, few, wavelength), len(few)),
    }
    calls, pixels = zip(*contenders.values(), strict=True)
    with threadpool_limits(1):
        results = [call() for call in calls]
        np.testing.assert_allclose(results[0].T[: len(few)], results[2], atol=1e-6)
        rates = np.divide(pixels, best_seconds(*calls, repeats=5))
    print(f"{'150 bands, one thread':24}{'M pixels/s':>12}{'soilcube is':>14}")
    for name, rate in zip(contenders, rates, strict=True):
        print(f"{name:24}{rate / 1e6:12.3f}{rates[0] / rate:13.1f}x")


if __name__ == "__main__":
    main()
