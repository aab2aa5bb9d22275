"""A small simulated flight with samples, and the command line run in this process."""

import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from soilcube.cli import main
from tests.rasters import TRANSFORM, write_envi

WAVELENGTHS = 400.0 + 10 * np.arange(26)
BAD_BAND = 13
NODATA, SCALE = -9999, 1e-4
QUICK_TRAINING = {"method": "xgboost", "index": ["ndvi", "dsi"], "preprocess": ["derivative"]}


@dataclass(frozen=True)
class Flight:
    """40 rows and 52 columns on `TRANSFORM`. The first 3 columns are nodata."""

    header: Path
    samples: Path
    """A CSV of id, x, y and copper."""
    stored: np.ndarray
    physical: np.ndarray


def write_flight(folder):
    generator = np.random.default_rng(0)
    copper, brightness = generator.uniform(0, 1, (2, 40, 52))
    wavelength = WAVELENGTHS[:, None, None]
    dip = 0.1 * copper * np.exp(-(((wavelength - 470) / 30) ** 2))
    clean = 0.2 + 0.05 * brightness + 0.0004 * (wavelength - 400) - dip
    stored = np.round(generator.normal(clean, 0.001) / SCALE).astype(np.int16)
    stored[:, :, :3] = NODATA
    rows, columns = (axis.ravel() for axis in np.mgrid[2:40:6, 5:52:8])
    x, y = TRANSFORM @ (columns + 0.5, rows + 0.5)
    ids = [f"S{number}" for number in range(len(x))]
    table = pd.DataFrame({"id": ids, "x": x, "y": y, "copper": 100 * copper[rows, columns]})
    table.to_csv(folder / "samples.csv", index=False)
    header = write_like_flight(folder / "flight.bil", stored)
    physical = np.where(stored == NODATA, np.nan, stored * SCALE)
    return Flight(header, folder / "samples.csv", stored, physical)


def write_like_flight(path, stored, **changes):
    """An ENVI cube with the flight's metadata, but for `changes`."""
    fields = {
        "data_ignore_value": NODATA,
        "reflectance_scale_factor": round(1 / SCALE),
        "bbl": (np.arange(len(WAVELENGTHS)) != BAD_BAND).astype(int),
        "fwhm": np.full(len(WAVELENGTHS), 8.5),
        "acquisition_time": "2024-05-14T04:00:00Z",
    }
    return write_envi(path, stored, WAVELENGTHS, **fields | changes)


def command(*arguments, status=0):
    """Run a command, and check its exit status. Returns its stdout and its stderr."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    assert stop.value.code == status, err.getvalue()
    return out.getvalue(), err.getvalue()


def refusal(*arguments):
    """The message with which a command refuses a mistake."""
    out, err = command(*arguments, status=2)
    assert out == ""
    return err[err.index("Error: ") :]


def stamps(folder):
    """What tells, for each file under a folder, whether it has been written again."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}
