"""`ingest` and `predict` as whole commands, beside hand-written pipelines on the same cores.

python benchmarks/pipeline.py [--gigabytes 3] [--workers 1 2] [--repeats 3] [--folder DIR]
"""

import argparse
import json
import math
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import flights
import numpy as np
import pipeline_peers as peers
import xgboost
import zarr

from soilcube.models.methods.boosting import booster_parameters

# The peer filters in float32, which puts a few pixels on the other side of a split.
LEAST_AGREEMENT = 0.995


def prepare(folder, side):
    """The flight, soilcube's model, and XGBoost's own trees on the same features."""
    copper, stored = flights.ground(side)
    flights.write_line(folder / "flight.bil", stored, side)
    model, spectra, target = flights.train(copper, stored, folder / "model")
    chosen = [
        (each.index.name, np.searchsorted(flights.WAVELENGTHS, each.wavelengths).tolist())
        for each in model.members[0].features
    ]
    (folder / "features.json").write_text(json.dumps(chosen))
    parameters, rounds = booster_parameters(flights.TREES, 0)
    table = xgboost.DMatrix(peers.features(spectra.T, chosen), target)
    xgboost.train(parameters, table, rounds).save_model(folder / "booster.json")


def race(title, contenders, workers, repeats, amount, unit):
    """Each contender is a command and its output. They take turns, and the best time counts."""
    seconds = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, (command, output) in contenders.items():
            shutil.rmtree(output, ignore_errors=True)
            os.sync()  # One command's writes must not slow the next.
            seconds[name].append(flights.timed(command, workers)[0])
    ours = min(seconds["soilcube"])
    print(
        f"\n{f'{title}, --workers {workers}':32}{'first':>9}{'best':>9}{unit:>9}{'soilcube is':>13}"
    )
    for name, times in seconds.items():
        best = min(times)
        print(f"{name:32}{times[0]:8.2f}s{best:8.2f}s{amount / best:9.2f}{best / ours:12.1f}x")


def compare(folder, pixels, workers, repeats):
    flight, cube = folder / "flight.bil", folder / "cube.zarr"

    def ours(output, *arguments):
        return [*flights.SOILCUBE, *arguments, "-o", output, "--workers", workers], output

    def peer(name, source):
        output = folder / f"{name}.zarr"
        return [sys.executable, peers.__file__, name, source, output, workers], output

    copying = {
        "soilcube": ours(cube, "ingest", flight),
        "zarr-python from a memory map": peer("zarr_python", flight),
        "rioxarray to_zarr": peer("with_rioxarray", flight),
    }
    race("ENVI to Zarr", copying, workers, repeats, pixels * flights.PIXEL_BYTES / 1e6, "MB/s")
    expected = zarr.open_array(cube / "cube")[:, -300:, -300:]
    for copy in ("zarr_python.zarr", "with_rioxarray.zarr/cube"):
        np.testing.assert_array_equal(zarr.open_array(folder / copy)[:, -300:, -300:], expected)

    mapping = {
        "soilcube": ours(folder / "map.zarr", "predict", folder / "model", cube),
        "Dask, SciPy and XGBoost": peer("by_hand", cube),
    }
    race("Cube to map", mapping, workers, repeats, pixels / 1e6, "M px/s")
    maps = [zarr.open_array(folder / name)[:] for name in ("map.zarr/prediction", "by_hand.zarr")]
    agreement = np.isclose(*maps, rtol=1e-4).mean()
    print(f"The maps agree to 0.01% in {agreement:.3%} of pixels.")
    if agreement < LEAST_AGREEMENT:
        sys.exit("That is too few: the two sides did not do the same work.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=3)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=Path(gettempdir()))
    given = parser.parse_args()
    side = math.isqrt(int(given.gigabytes * 1e9 / flights.PIXEL_BYTES))
    flights.check_room(given.folder, 4e9 * given.gigabytes)
    with TemporaryDirectory(dir=given.folder) as name:
        prepare(Path(name), side)
        print(f"{side} x {side} pixels of {len(flights.WAVELENGTHS)} int16 bands")
        for workers in given.workers:
            compare(Path(name), side * side, workers, given.repeats)


if __name__ == "__main__":
    main()
