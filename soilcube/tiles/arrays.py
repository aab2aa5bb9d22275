"""xarray objects, read as cubes and maps. Values are taken as physical ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rioxarray  # noqa: F401 - adds the `rio` accessor
import xarray as xr
from affine import Affine
from dask.base import tokenize
from numpy.typing import NDArray

from soilcube.bands import Bands
from soilcube.errors import InputError
from soilcube.provenance import Record
from soilcube.tiles.cube import Cube, Encoding
from soilcube.tiles.grid import Grid, Window
from soilcube.tiles.layout import CUBE
from soilcube.tiles.maps import Map
from soilcube.tiles.store import ATTRIBUTE

_CUBE_DIMS = ("wavelength", "y", "x")


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayCube(Cube):
    array: xr.Variable
    order: NDArray[np.intp]

    def read(self, window: Window, bands: NDArray[np.intp]) -> NDArray[Any]:
        return _load(self.array[(self.order[bands], *window.slices)], self.encoding.dtype)

    def identity(self) -> list[dict[str, str]]:
        # A store is known by its files' stamps, so that it need not be read.
        stamps = sorted(
            (file.relative_to(store).as_posix(), file.stat().st_mtime_ns)
            for store in self.files
            for file in store.rglob("*")
        )
        digest = tokenize(stamps or self.array, self.bands.to_json(), self.grid)
        return [{"name": self.name, "digest": digest}]


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayMap(Map):
    array: xr.Variable

    def read(self, window: Window) -> NDArray[np.float32]:
        return _load(self.array[(..., *window.slices)], np.dtype(np.float32))


def array_cube(data: xr.Dataset | xr.DataArray, name: str = "the xarray cube") -> ArrayCube:
    array = data if isinstance(data, xr.DataArray) else data.get(CUBE)
    if array is None or "wavelength" not in array.coords or array.ndim != len(_CUBE_DIMS):
        raise InputError(
            f"{name} is not a cube. It needs a variable `{CUBE}` with the dimensions "
            f"{_CUBE_DIMS} and a `wavelength` coordinate in nm."
        )
    spectral = array["wavelength"].dims[0]
    if set(array.dims) != {spectral, "y", "x"}:
        raise InputError(f"{name} has the dimensions {array.dims}. Rename them to {_CUBE_DIMS}.")
    flags = {key: array[key].values for key in ("good", "fwhm") if key in array.coords}
    bands, order = Bands.arrange(array["wavelength"].values, **flags)
    if "segment" in array.coords and (np.diff(array["wavelength"].values) >= 0).all():
        # A subset of a stored cube keeps its detectors' joins, and may have new gaps.
        good = array["good"].values.astype(np.bool_) if "good" in flags else bands.good
        bands = Bands(bands.wavelength, good, bands.fwhm, array["segment"].values.astype(np.int32))
        bands = bands.split_at_gaps()
    details = data.attrs.get(ATTRIBUTE, {}).get("details", {})
    attrs = array.attrs  # These are still here only if xarray has not applied them.
    return ArrayCube(
        name=name,
        format="xarray",
        grid=_grid(array),
        bands=bands,
        encoding=Encoding(
            array.dtype.newbyteorder("="),
            float(attrs.get("scale_factor", 1.0)),
            float(attrs.get("add_offset", 0.0)),
            float(attrs["_FillValue"]) if "_FillValue" in attrs else None,
        ),
        acquired=details.get("acquired"),
        preprocess=array.attrs.get("preprocess", details.get("preprocess", "raw")),
        array=array.variable.transpose(spectral, "y", "x"),
        order=order,
    )


def open_foreign_store(path: Path) -> ArrayCube:
    """A Zarr store that another program wrote, or rewrote."""
    try:
        data = xr.open_zarr(path, decode_coords="all", chunks=None)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{path} cannot be read as a Zarr cube ({error}). Make one with `soilcube ingest`."
        ) from error
    return replace(array_cube(data, path.name), format="Zarr", files=(path,))


def array_map(data: xr.Dataset) -> ArrayMap:
    if "prediction" not in data or ATTRIBUTE not in data.attrs:
        raise InputError("This dataset is not a map. Pass what `soilcube.predict` returned.")
    record = Record.from_json(data.attrs[ATTRIBUTE], "the xarray map")
    layers = tuple(name for name in data.attrs[ATTRIBUTE]["layout"]["layers"] if name in data)
    array = data[list(layers)].to_dataarray().variable.transpose(..., "y", "x")
    grid = _grid(data["prediction"])
    # It may have been cut or changed since it was made.
    changed = {"name": "the xarray map", "digest": tokenize(array, grid)}
    record = replace(record, inputs=[*record.inputs, changed])
    return ArrayMap(
        name=record.details["target"], grid=grid, layers=layers, record=record, array=array
    )


def _grid(array: xr.DataArray) -> Grid:
    crs = array.rio.crs
    transform = array.rio.transform(recalc=True) if "x" in array.coords else array.rio.transform()
    mapping = array.coords.get(array.rio.grid_mapping)
    numbers = mapping.attrs.get("GeoTransform") if mapping is not None else None
    stated = Affine.from_gdal(*map(float, numbers.split())) if numbers else None
    # Coordinates give the transform back only to rounding.
    if stated and np.allclose(
        stated[:6], transform[:6], rtol=0, atol=1e-6 * abs(stated.determinant) ** 0.5
    ):
        transform = stated
    return Grid(
        array.sizes["y"], array.sizes["x"], Affine(*transform[:6]), crs.to_wkt() if crs else None
    )


def _load(part: xr.Variable, dtype: np.dtype[Any]) -> NDArray[Any]:
    # This already runs inside a task.
    return np.ascontiguousarray(part.compute(scheduler="synchronous").values, dtype)
