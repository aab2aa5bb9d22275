"""Selection over 55 devices and a year of 15-minute readings: `python benchmarks/stations.py`.

Each time is that of the whole command, with its start-up, its tables and its timeline.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from soilcube.engine.bench.timing import best_seconds
from soilcube.engine.demo.network import MERGE, READINGS, WEATHER, simulate_network

WAVERING = "wavering.csv"


def write_wavering(folder):
    """The same readings from devices that each wake on their own clock, so few times repeat."""
    table = pd.read_csv(folder / READINGS, dtype={"device": str}, parse_dates=["time"])
    rng = np.random.default_rng(0)
    devices = pd.factorize(table["device"])[0]
    lag = rng.integers(0, 600, devices.max() + 1)[devices] + rng.integers(0, 20, len(table))
    table["time"] += pd.to_timedelta(lag, unit="s")
    table.to_csv(folder / WAVERING, index=False)
    return len(table)


def select(folder, readings):
    output = Path(tempfile.mkdtemp(dir=folder)) / "intervals.csv"
    options = ["--weather", WEATHER, "--merge", MERGE, "-o", output]
    command = [sys.executable, "-m", "soilcube", "stations", "select", readings, *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        simulate_network(folder, devices=55, days=365, step=pd.Timedelta(minutes=15))
        print(f"{write_wavering(folder):,} rows")
        cases = {"times on the quarter hour": READINGS, "times that waver": WAVERING}
        seconds = best_seconds(*(partial(select, folder, name) for name in cases.values()))
    for case, taken in zip(cases, seconds, strict=True):
        print(f"{case:28}{taken:6.1f} s")


if __name__ == "__main__":
    main()
