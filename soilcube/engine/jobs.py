"""Tile jobs, which every raster verb is, and the two ways to run one: to disk, or lazily."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.engine.outputs import already_made
from soilcube.engine.runner import Runner
from soilcube.errors import InputError
from soilcube.provenance import Record
from soilcube.tiles.grid import Window
from soilcube.tiles.layout import Layout
from soilcube.tiles.store import ATTRIBUTE, Counts, Store, read_header, remove_store
from soilcube.tiles.stored import is_whole

if TYPE_CHECKING:
    import xarray as xr

_log = logging.getLogger(__name__)


class Tile(NamedTuple):
    layers: Sequence[NDArray[Any]] | NDArray[Any]
    counts: Counts
    """Pixels of each kind. `valid` counts those that hold data."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TileJob(ABC):
    """A small picklable value. No pixel's result depends on the window that it is computed in."""

    layout: Layout
    record: Record

    @abstractmethod
    def compute(self, window: Window) -> Tile: ...

    @abstractmethod
    def covers(self, window: Window) -> bool:
        """False where the result is known to be nodata, so that the tile costs nothing."""


def write_store(job: TileJob, path: Path, runner: Runner, overwrite: bool) -> None:
    """Run a job into a Zarr store. Only the tiles that have no receipt are computed."""
    store = Store(path.absolute(), job.record, job.layout)
    header = read_header(path)
    same = already_made(path, job.record, header.record if header else None, overwrite)
    if header and same and header.finished and is_whole(path, header):
        store.tidy()
        _log.info("%s is up to date.", path)
        return
    if header and (header.finished or not same):
        remove_store(path, header.layout)
    try:
        store = store.claim()
        counts = _write_tiles(job, store, runner.showing(job.record.verb))
        if not counts["valid"]:
            remove_store(path, store.layout)
            names = ", ".join(source["name"] for source in job.record.inputs[:3])
            raise InputError(
                f"No pixel holds data: all are nodata or fill (inputs: {names}). Look at the "
                "source with `soilcube info`, and check --nodata."
            )
        store.finish({"pixels": dict(counts)})
    except FileNotFoundError:
        # The work folder goes when another run finishes the store, or replaces it.
        header = read_header(path)
        if not header or header.record.fingerprint != job.record.fingerprint:
            raise InputError(f"{path} was replaced or removed while this run wrote it.") from None
        if not header.finished:
            raise


def _write_tiles(job: TileJob, store: Store, runner: Runner) -> Counter[str]:
    done = store.receipts()
    tiles = [tile for tile in enumerate(store.layout.windows) if job.covers(tile[1])]
    left = [tile for tile in tiles if tile[0] not in done]
    if done:
        _log.info("Resuming %s: %d of %d tiles are left.", store.path.name, len(left), len(tiles))
    counts: Counter[str] = Counter()
    for found in (*done.values(), *runner(partial(_write_tile, job, store), left)):
        counts.update(found)
    return counts


def _write_tile(job: TileJob, store: Store, tile: tuple[int, Window]) -> Counts:
    layers, counts = job.compute(tile[1])
    store.write_tile(*tile, layers, counts)
    return counts


def as_dataset(job: TileJob) -> xr.Dataset:
    """A job as lazy physical values, just as `xarray.open_zarr` would give its store."""
    import dask.array
    import rioxarray  # noqa: F401 - adds the `rio` accessor
    import xarray as xr

    layout = job.layout
    shape = (len(layout.layers), *layout.shape())
    chunks = dask.array.core.normalize_chunks((*shape[:-2], *layout.tile_shape), shape)
    stack = dask.array.map_blocks(
        partial(_compute_block, job),
        name=f"{job.record.verb}-{job.record.fingerprint}-{layout.tile}",
        chunks=chunks,
        meta=np.empty((0,) * len(shape), layout.encoding.dtype),
    )
    attrs = layout.layer_attrs(job.record.details, for_zarr=False)
    variables: dict[str, Any] = {name: tuple(c) for name, c in layout.coordinates().items()}
    variables |= {name: (layout.dims, stack[n], attrs) for n, name in enumerate(layout.layers)}
    own = job.record.to_json() | {"layout": layout.to_json()}
    return xr.decode_cf(xr.Dataset(variables, attrs={ATTRIBUTE: own}), decode_coords="all")


def _compute_block(job: TileJob, block_info: Any = None) -> NDArray[Any]:
    (top, bottom), (left, right) = block_info[None]["array-location"][-2:]
    window, layout = Window(top, left, bottom - top, right - left), job.layout
    if not job.covers(window):
        return np.full(block_info[None]["chunk-shape"], layout.fill, layout.encoding.dtype)
    return np.asarray(job.compute(window).layers)
