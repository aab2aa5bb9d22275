"""`ingest` and `transform`: the verbs that make cubes."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np

from soilcube.engine.cubes import (
    Cubes,
    Source,
    SourceOptions,
    as_pixels,
    choose_tile,
    open_source,
    read_pixels,
)
from soilcube.engine.jobs import Tile, TileJob, as_dataset, write_store
from soilcube.engine.outputs import PathLike, check_apart, output_path
from soilcube.engine.runner import open_runner
from soilcube.errors import InputError
from soilcube.kernels.decoding import blank_pixels
from soilcube.models.preprocessing import ORDER, WINDOW, Preprocessing, Transform
from soilcube.tiles.cube import Cube
from soilcube.tiles.grid import Window
from soilcube.tiles.layout import CUBE, FLOAT32, Layout

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, kw_only=True)
class CubeJob(TileJob):
    """A job that reads one cube, on that cube's grid."""

    cube: Cube

    def covers(self, window: Window) -> bool:
        return self.cube.covers(window)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Copy(CubeJob):
    def compute(self, window: Window) -> Tile:
        stored = self.cube.read(window, np.arange(len(self.cube.bands)))
        good = np.flatnonzero(self.cube.bands.good)
        blank = blank_pixels(as_pixels(self.cube, stored), self.cube.preprocess == "raw", good)
        return Tile([stored], {"valid": int((~blank).sum())})


@dataclass(frozen=True, eq=False, kw_only=True)
class _Preprocess(CubeJob):
    transform: Transform

    def compute(self, window: Window) -> Tile:
        pixels = read_pixels(self.cube, window, self.transform.plan.inputs)
        blank = blank_pixels(pixels, self.cube.preprocess == "raw")
        values = self.transform(pixels, np.float32)
        values[:, blank] = np.nan
        return Tile([values.reshape(self.layout.shape(window))], {"valid": int((~blank).sum())})


def ingest(
    sources: Cubes,
    output: PathLike | None = None,
    *,
    tile: int | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    **source_options: Unpack[SourceOptions],
) -> Path | xr.Dataset:
    """Copy ENVI files or GeoTIFFs that share a pixel grid into one Zarr cube, without loss.

    Returns `output`, or with none a lazy dataset.
    """
    source = open_source(sources, source_options)
    cube = source.cube
    layout = Layout(cube.grid, choose_tile(cube, tile), (CUBE,), cube.encoding, cube.bands)
    job = _Copy(layout=layout, record=source.record("cube", "ingest", {}), cube=cube)
    return _deliver(job, source, output, overwrite, workers, scheduler)


def transform(
    cube: Cubes,
    output: PathLike | None = None,
    *,
    preprocess: str,
    window: int = WINDOW,
    order: int = ORDER,
    tile: int | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    **source_options: Unpack[SourceOptions],
) -> Path | xr.Dataset:
    """Preprocess every spectrum of a cube. The result is float32, with NaN in its bad bands.

    Returns `output`, or with none a lazy dataset.
    """
    if "," in preprocess:
        raise InputError(f"--preprocess is {preprocess!r}. `transform` takes one name at a time.")
    preprocessing = Preprocessing(preprocess.strip().lower(), window, order)
    source = open_source(cube, source_options)
    opened = source.cube
    whole = Transform(preprocessing, opened.bands)
    layout = Layout(opened.grid, choose_tile(opened, tile), (CUBE,), FLOAT32, whole.bands)
    done = "+".join(name for name in (opened.preprocess, preprocessing.name) if name != "raw")
    record = source.record("cube", "transform", asdict(preprocessing), preprocess=done or "raw")
    job = _Preprocess(layout=layout, record=record, cube=opened, transform=whole)
    return _deliver(job, source, output, overwrite, workers, scheduler)


def _deliver(
    job: TileJob,
    source: Source,
    output: PathLike | None,
    overwrite: bool,
    workers: int | None,
    scheduler: str | None,
) -> Path | xr.Dataset:
    source.announce()
    if output is None:
        return as_dataset(job)
    path = output_path(output, ".zarr")
    check_apart(path, source.cube.files)
    with open_runner(workers, scheduler) as runner:
        write_store(job, path, runner, overwrite)
    return path
