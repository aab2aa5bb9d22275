"""Cubes in memory, and where GDAL puts their pixels."""

from dataclasses import dataclass

import numpy as np
from affine import Affine
from pyproj import CRS
from rasterio.io import MemoryFile
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling

from soilcube.bands import Bands
from soilcube.tiles.cube import Cube, Encoding
from soilcube.tiles.grid import Grid
from tests.rasters import TRANSFORM, random_values, read_all

UTM_33, UTM_32, DEGREES = (CRS.from_epsg(code).to_wkt() for code in (32633, 32632, 4326))
VALUES = random_values((3, 4, 5))


@dataclass(frozen=True, eq=False, kw_only=True)
class InMemory(Cube):
    values: np.ndarray
    reads: list

    def read(self, window, bands):
        assert window.overlap(self.grid.whole) == window
        self.reads.append(window)
        return self.values[bands, *window.slices].copy()


def source(values=VALUES, at=(0, 0), *, transform=TRANSFORM, crs=UTM_33, bands=None, **encoding):
    return InMemory(
        name=f"at_{at[0]}_{at[1]}",
        format="memory",
        grid=Grid(*values.shape[1:], transform @ Affine.translation(at[1], at[0]), crs),
        bands=bands or arranged(400 + 10 * np.arange(len(values))),
        encoding=Encoding(values.dtype, **encoding),
        values=values,
        reads=[],
    )


def arranged(*arguments, **more):
    return Bands.arrange(*arguments, **more)[0]


def physical(cube):
    stored, encoding = read_all(cube), cube.encoding
    assert stored.dtype == encoding.dtype
    values = stored.astype(float) * encoding.scale + encoding.offset
    return np.where(stored == encoding.nodata, np.nan, values)


def by_gdal(values, grid, onto, method="nearest"):
    """Values on `grid`, with NaN for nodata, warped `onto` another by exact transforms."""
    size = dict(zip(("count", "height", "width"), values.shape, strict=True))
    place = {"crs": grid.crs, "transform": grid.transform}
    with (
        MemoryFile() as memory,
        memory.open(driver="GTiff", dtype="float64", nodata=np.nan, **size, **place) as file,
    ):
        file.write(values)
        file.close()
        with (
            memory.open() as opened,
            # `reproject` has a fixed tolerance of an eighth of a pixel, and 0 here means no warp.
            WarpedVRT(
                opened,
                crs=onto.crs,
                transform=onto.transform,
                height=onto.height,
                width=onto.width,
                resampling=Resampling[method],
                tolerance=1e-12,
                # Without these, GDAL widens its kernel where the source is finer.
                XSCALE=1,
                YSCALE=1,
            ) as warped,
        ):
            return warped.read()


def block_means(values, side):
    """NaN takes no part, and blocks at the far edges are cut short."""
    padding = [(0, 0), *((0, -length % side) for length in values.shape[1:])]
    padded = np.ma.masked_invalid(np.pad(values, padding, constant_values=np.nan))
    blocks = padded.reshape(len(values), -1, side, padded.shape[2] // side, side)
    return blocks.mean(axis=(2, 4)).filled(np.nan)
