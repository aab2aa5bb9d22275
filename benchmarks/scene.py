"""BME on a full Landsat grid, and on a tenth of it: `python benchmarks/scene.py`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import flights
import numpy as np
import pandas as pd
import rasterio
from kriging import CRS, GRID

SIDES, SAMPLES, WORKERS = (2467, 7800), 70, 2
WAVES = np.array([[31.0, 47.0], [211.0, 127.0], [701.0, 977.0]])


def layers(rows, columns):
    return np.array([np.sin(rows / down) * np.cos(columns / across) for down, across in WAVES])


def prepare(folder, side, generator):
    size = {"height": side, "width": side, "count": len(WAVES), "dtype": "float32", "tiled": True}
    with rasterio.open(folder / "layers.tif", "w", crs=CRS, transform=GRID, **size) as file:
        for _, window in file.block_windows():
            file.write(layers(*np.ogrid[window.toslices()]).astype(np.float32), window=window)
    rows, columns = generator.integers(0, side, (2, SAMPLES))
    x, y = GRID @ (columns + 0.5, rows + 0.5)
    z = layers(rows, columns).sum(axis=0) + generator.normal(0, 0.2, SAMPLES)
    pd.DataFrame({"x": x, "y": y, "z": z}).to_csv(folder / "samples.csv", index=False)


def main():
    generator = np.random.default_rng(3)
    for side in SIDES:
        with TemporaryDirectory() as name:
            folder = Path(name)
            prepare(folder, side, generator)
            command = [*flights.SOILCUBE, "interpolate", folder / "samples.csv", "--target", "z"]
            command += ["--covariates", folder / "layers.tif", "--method", "bme"]
            seconds, peak = flights.timed([*command, "-o", folder / "map.zarr"], WORKERS)
            print(f"{side:,} x {side:,}: {seconds:.0f} s, peak {peak / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
