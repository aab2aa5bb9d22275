"""Horn's slope beside xarray-spatial: `python benchmarks/slope.py`."""

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter
from xrspatial import slope

from soilcube.engine.bench.timing import best_seconds
from soilcube.kernels.terrain import horn

SIDE = 3601  # A tile of SRTM or ASTER GDEM.
CELL = 30.0


def main():
    noise = np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32)
    elevation = 500 + 2000 * gaussian_filter(noise, 4)
    raster = xr.DataArray(elevation, dims=("y", "x"), attrs={"res": (CELL, CELL)})
    sizes = np.full(SIDE - 2, CELL)

    def ours():
        # Like the peer, it allocates its result. It makes roughness as well.
        angles, ratios = np.empty((2, SIDE - 2, SIDE - 2), np.float32)
        horn(elevation, sizes, sizes, angles, ratios)
        return angles

    contenders = {"soilcube": ours, "xarray-spatial": lambda: slope(raster).values[1:-1, 1:-1]}
    np.testing.assert_allclose(*(call() for call in contenders.values()), atol=1e-3)
    rates = np.divide(elevation.size, best_seconds(*contenders.values(), repeats=5))
    print(f"{f'{SIDE} by {SIDE}, one thread':28}{'M pixels/s':>12}{'soilcube is':>14}")
    for name, rate in zip(contenders, rates, strict=True):
        print(f"{name:28}{rate / 1e6:12.1f}{rates[0] / rate:13.1f}x")


if __name__ == "__main__":
    main()
