"""Kriging and BME beside PyKrige's C backend, on one thread: `python benchmarks/kriging.py`.

Every case runs soilcube's own tile job, from a window to its layers, rasters included.
"""

import logging
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from pykrige import OrdinaryKriging
from scipy.ndimage import gaussian_filter
from threadpoolctl import threadpool_limits

import soilcube
from soilcube.engine.bench.timing import best_seconds

SIDE, PIXEL, CRS = 833, 30.0, "EPSG:32650"
GRID = Affine(PIXEL, 0, 500_000, 0, -PIXEL, 4_000_000)
MODEL = {"variogram": "exponential", "nugget": 0.2, "partial_sill": 1.0, "range": 6000.0}
# PyKrige holds every distance in memory, so it gets a part of the grid.
PEER_SIDE = 200
# It is too slow to run beside these: its rate on the study's setting was measured apart.
STAMPS_PIXELS_A_SECOND = 0.6


def scene(folder, generator):
    def field(length):
        smooth = gaussian_filter(generator.normal(size=(SIDE, SIDE)), length)
        return smooth / smooth.std()

    factors = [field(length) for length in (3, 10, 30)]
    layers = np.array([factors[n % 3] + 0.5 * field(2) for n in range(9)], np.float32)
    profile = {"height": SIDE, "width": SIDE, "count": 9, "dtype": "float32", "tiled": True}
    with rasterio.open(folder / "layers.tif", "w", crs=CRS, transform=GRID, **profile) as file:
        file.write(layers)
    return 0.6 * factors[0] + 0.4 * factors[1] + field(40)


def samples(truth, count, generator):
    columns, rows = generator.uniform(0, SIDE, (2, count))
    x, y = GRID @ (columns, rows)
    return pd.DataFrame({"x": x, "y": y, "z": truth[rows.astype(int), columns.astype(int)]})


def ours(table, **options):
    """A call that computes every tile of the map."""
    with patch("soilcube.engine.interpolate.deliver", lambda job, *_: job):
        job = soilcube.interpolate(table, target="z", cv="none", workers=1, **MODEL, **options)
    job.compute(job.layout.windows[-1])
    return lambda: [job.compute(window) for window in job.layout.windows]


def theirs(table, neighbours=None):
    sills = {"psill": MODEL["partial_sill"], "range": MODEL["range"], "nugget": MODEL["nugget"]}
    peer = OrdinaryKriging(table.x, table.y, table.z, MODEL["variogram"], sills)
    x, y = GRID @ (np.arange(PEER_SIDE) + 0.5, np.arange(PEER_SIDE) + 0.5)
    return lambda: peer.execute("grid", x, y, backend="C", n_closest_points=neighbours)


def main():
    logging.getLogger("soilcube").setLevel(logging.ERROR)
    generator = np.random.default_rng(11)
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        truth, raster = scene(Path(name), generator), Path(name) / "layers.tif"
        few, many = samples(truth, 70, generator), samples(truth, 1000, generator)
        local = {"neighbours": 16}
        cases = {
            "Kriging, 70 samples, global": (ours(few, like=raster), theirs(few)),
            "Kriging, 1,000 samples, 16 nearest": (
                ours(many, like=raster, **local),
                theirs(many, 16),
            ),
            "BME, 70 samples, 9 covariates": (
                ours(few, covariates=raster, method="bme"),
                theirs(many, 16),
            ),
            "BME, 1,000 samples, 16 nearest": (
                ours(many, covariates=raster, method="bme", **local),
                theirs(many, 16),
            ),
        }
        print("| Case | soilcube, M px/s | PyKrige, M px/s | Ratio |\n|---|---|---|---|")
        for case, calls in cases.items():
            own, peer = np.array([SIDE, PEER_SIDE]) ** 2 / best_seconds(*calls, repeats=2)
            print(
                f"| {case} | {own / 1e6:.2f} | {peer / 1e6:.2f} | {own / peer:.1f}x |", flush=True
            )
        rate = SIDE**2 / best_seconds(ours(few, covariates=raster, preset="study"), repeats=1)[0]
        print(f"The study's preset: {rate:,.0f} px/s, {rate / STAMPS_PIXELS_A_SECOND:,.0f}x stamps")


if __name__ == "__main__":
    main()
