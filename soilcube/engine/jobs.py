"""Tile jobs, which every raster verb is, and their lazy form."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.provenance import Record
from soilcube.tiles.cube import Costs
from soilcube.tiles.grid import Window
from soilcube.tiles.layout import Layout
from soilcube.tiles.store import ATTRIBUTE, Counts

if TYPE_CHECKING:
    import xarray as xr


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

    @abstractmethod
    def costs(self) -> Costs:
        """For each pixel of a tile. `held` includes the layers that are made."""

    def summary(self, counts: Counts) -> list[str]:
        """Sentences for the user, from the counts of every tile."""
        return []


def as_dataset(job: TileJob) -> xr.Dataset:
    """A job as lazy physical values, just as `xarray.open_zarr` would give its store."""
    import dask.array
    import rioxarray  # noqa: F401 - adds the `rio` accessor
    import xarray as xr

    layout = job.layout
    variables: dict[str, Any] = {name: tuple(c) for name, c in layout.coordinates().items()}
    chunks = dask.array.core.normalize_chunks(layout.tile_shape, layout.grid.whole[2:])
    name = f"{job.record.verb}-{job.record.fingerprint}-{layout.tile}"
    # Each block of this array is one tile's layers, which are then taken apart.
    tiles = dask.array.map_blocks(
        partial(_compute_block, job), name=name, chunks=chunks, meta=np.empty((0, 0), object)
    )
    for number, layer in enumerate(layout.layers):
        part = layout.of(layer)
        values = tiles.map_blocks(
            itemgetter(number),
            name=f"{layer}-{name}",
            chunks=(*((size,) for size in part.shape()[:-2]), *chunks),
            new_axis=[0] if part.bands else None,
            meta=np.empty((0,) * len(part.dims), part.encoding.dtype),
        )
        variables[layer] = part.dims, values, part.layer_attrs(layer, job.record.details, False)
    own = job.record.to_json() | {"layout": layout.to_json()}
    return xr.decode_cf(xr.Dataset(variables, attrs={ATTRIBUTE: own}), decode_coords="all")


def _compute_block(job: TileJob, block_info: Any = None) -> Any:
    (top, bottom), (left, right) = block_info[None]["array-location"]
    window = Window(top, left, bottom - top, right - left)
    if job.covers(window):
        return list(job.compute(window).layers)
    parts = map(job.layout.of, job.layout.layers)
    return [np.full(part.shape(window), part.fill, part.encoding.dtype) for part in parts]
