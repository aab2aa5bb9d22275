"""One job for every test here, and what its map must be."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import soilcube
from soilcube.engine.cube_jobs import CubeJob
from soilcube.errors import InputError
from tests.flights import QUICK_TRAINING, Flight, command, write_flight

TILE, COLUMNS, TILES = 8, 7, 35
FORMATS = ("zarr", "tif")


@dataclass(frozen=True)
class Survey:
    flight: Flight
    model: Path

    def predict(self, output, *more):
        return ["predict", self.model, self.flight.header, "-o", output, "--tile", TILE, *more]

    def reference(self, output):
        return self.model.with_name("reference") / output.name

    def check(self, output):
        """The same files with the same bytes as on one thread, and nothing left beside them."""
        assert contents(output) == contents(self.reference(output))
        assert [path.name for path in output.parent.iterdir()] == [output.name]

    def resume(self, output, *more):
        """The same command finishes the map, and computes only the tiles that have no receipt."""
        left = set(range(TILES)) - receipts(output)
        if not is_refused(output):
            assert pixels(output) == pixels(self.reference(output))
            left = set()
        elif output.suffix == ".tif" and not is_refused(output.with_name(f".{output.name}.zarr")):
            left = set()
        with computed_tiles() as computed:
            command(*self.predict(output, "--workers", 1, *more))
        assert sorted(computed) == sorted(left)
        self.check(output)
        assert not is_refused(output)


def make_survey(folder):
    flight = write_flight(folder)
    spectra = soilcube.extract(flight.header, samples=flight.samples, workers=1)
    soilcube.train(spectra, folder / "model", target="copper", folds=2, workers=1, **QUICK_TRAINING)
    survey = Survey(flight, folder / "model")
    for suffix in FORMATS:
        command(*survey.predict(survey.reference(Path(f"map.{suffix}")), "--workers", 1))
    return survey


def contents(path):
    files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
    return {str(file.relative_to(path)): file.read_bytes() for file in files}


def pixels(path):
    """The contents without the receipts, which go last."""
    return {name: data for name, data in contents(path).items() if ".unfinished" not in name}


def receipts(output):
    return {int(file.stem) for file in output.parent.rglob("*.receipt")}


def is_refused(output):
    """Whether `publish` refuses a map."""
    with TemporaryDirectory() as catalog:
        try:
            soilcube.publish(output, catalog, workers=1)
        except InputError:
            return True
    return False


@contextmanager
def computed_tiles():
    numbers, compute = [], CubeJob.compute

    def counting(job, window):
        numbers.append(window.row // TILE * COLUMNS + window.column // TILE)
        return compute(job, window)

    with mock.patch.object(CubeJob, "compute", counting):
        yield numbers
