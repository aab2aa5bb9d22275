"""Several cubes on one pixel grid, read as one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from soilcube.bands import Bands
from soilcube.errors import InputError, listing
from soilcube.tiles.cube import Cube, Encoding
from soilcube.tiles.grid import Grid, Window
from soilcube.tiles.source_grid import check_size, is_georeferenced
from soilcube.tiles.source_values import (
    fill_value,
    is_nodata,
    to_physical,
    with_room_for_nodata,
)

# In pixels. Headers round coordinates to a millimetre, and a drone's pixel is a few centimetres.
_MISALIGNMENT = 0.02
_MOST_VALUES_PROBED = 16 << 20
_REGRID = "Warp them onto one grid (gdalwarp -t_srs -tr -tap), or use them one at a time."


@dataclass(frozen=True, eq=False, kw_only=True)
class Mosaic(Cube):
    """A pixel's whole spectrum comes from the first source that has data there in a good band."""

    sources: tuple[Cube, ...]
    places: tuple[Window, ...]
    """Where each source lies on the mosaic's grid."""
    applies_scales: bool
    """Whether the sources' scales or offsets differ, so that the mosaic holds physical values."""

    def covers(self, window: Window) -> bool:
        return any(
            source.covers(part.relative_to(place)) for source, place, part in self._parts(window)
        )

    def read(self, window: Window, bands: NDArray[np.intp]) -> NDArray[Any]:
        parts = self._parts(window)
        if len(parts) == 1 and parts[0][2] == window:
            source, place, _ = parts[0]
            return self._recoded(source.read(window.relative_to(place), bands), source.encoding)
        out = np.empty((len(bands), window.height, window.width), self.encoding.dtype)
        is_open = np.ones(out.shape[1:], np.bool_)
        sources_left = np.zeros(out.shape[1:], np.int32)
        for _, _, part in parts:
            sources_left[part.relative_to(window).slices] += 1
        if (gaps := sources_left == 0).any():
            np.copyto(out, out.dtype.type(fill_value(self.encoding)), where=gaps)
        for source, place, part in parts:
            rows, columns = part.relative_to(window).slices
            sources_left[rows, columns] -= 1
            wanted = is_open[rows, columns]
            if not wanted.any():
                continue
            inside = part.relative_to(place)
            stored = source.read(inside, bands)
            np.copyto(out[:, rows, columns], self._recoded(stored, source.encoding), where=wanted)
            # A pixel stays open only if this source has nothing there and a later one may.
            wanted &= sources_left[rows, columns] > 0
            if wanted.any():
                wanted &= _is_blank(stored[self.bands.good[bands]], source.encoding)
                unread = np.setdiff1d(np.flatnonzero(self.bands.good), bands)
                _keep_blank(wanted, source, inside, unread)
        return out

    def _parts(self, window: Window) -> list[tuple[Cube, Window, Window]]:
        """Each source that the window touches, its place, and the part that the two share."""
        pairs = zip(self.sources, self.places, strict=True)
        return [(source, at, part) for source, at in pairs if (part := window.overlap(at))]

    def _recoded(self, stored: NDArray[Any], encoding: Encoding) -> NDArray[Any]:
        if self.applies_scales:
            return to_physical(stored, encoding.scale, encoding.offset, encoding.nodata)
        values = stored.astype(self.encoding.dtype, copy=False)
        if encoding.nodata in (None, self.encoding.nodata):
            return values
        fill = values.dtype.type(fill_value(self.encoding))
        return np.where(is_nodata(stored, encoding.nodata), fill, values)


def _is_blank(stored: NDArray[Any], encoding: Encoding) -> NDArray[np.bool_]:
    return np.asarray(is_nodata(stored, encoding.nodata).all(axis=0))


def _keep_blank(
    pixels: NDArray[np.bool_], source: Cube, window: Window, bands: NDArray[np.intp]
) -> None:
    """Clear each of the window's `pixels` at which the source has data in one of `bands`."""
    while bands.size and pixels.any():
        rows, columns = (np.flatnonzero(pixels.any(axis=axis)).tolist() for axis in (1, 0))
        box = Window(rows[0], columns[0], rows[-1] - rows[0] + 1, columns[-1] - columns[0] + 1)
        batch, bands = np.split(bands, [max(1, _MOST_VALUES_PROBED // (box.height * box.width))])
        inside = box._replace(row=window.row + box.row, column=window.column + box.column)
        pixels[box.slices] &= _is_blank(source.read(inside, batch), source.encoding)


def combine(cubes: Sequence[Cube]) -> Cube:
    """One cube from sources that share a pixel grid and wavelengths. Earlier ones lie on top."""
    if not cubes:
        raise InputError("No source was given. Name at least one cube.")
    first = cubes[0]
    if len(cubes) == 1:
        return first
    name = f"{first.name} and {len(cubes) - 1} more"
    assumed = _sources_assumptions(cubes)
    grid, places = _lay_out(cubes, name)
    bands = _shared_bands(cubes, assumed)
    depth = _depth(places)
    if depth.max() > 1:
        assumed.append(
            "Where sources overlap, a pixel comes from the first that has data there; "
            "name them in another order to change that."
        )
    times = [cube.acquired for cube in cubes if cube.acquired]
    if len({time.partition("T")[0] for time in times}) > 1:
        assumed.append(
            f"The sources date from {min(times)} to {max(times)}, and the earliest is recorded; "
            "publish's --datetime overrides that."
        )
    applies_scales = len({(cube.encoding.scale, cube.encoding.offset) for cube in cubes}) > 1
    physical = Encoding(np.dtype(np.float64))
    return Mosaic(
        name=name,
        format=f"{listing(dict.fromkeys(cube.format for cube in cubes))} ({len(cubes)} sources)",
        grid=grid,
        bands=bands,
        encoding=physical if applies_scales else _shared_encoding(cubes, not depth.all()),
        files=tuple(path for cube in cubes for path in cube.files),
        assumed=tuple(assumed),
        acquired=min(times, default=None),
        preprocess=first.preprocess,
        sources=tuple(cubes),
        places=places,
        applies_scales=applies_scales,
    )


def _sources_assumptions(cubes: Sequence[Cube]) -> list[str]:
    """Each sentence once, with its sources' names unless it is true of them all."""
    names: dict[str, list[str]] = {}
    for cube in cubes:
        for sentence in cube.assumed:
            names.setdefault(sentence, []).append(cube.name)
    return [
        sentence if len(sources) == len(cubes) else f"{listing(sources, 3)}: {sentence}"
        for sentence, sources in names.items()
    ]


def _lay_out(cubes: Sequence[Cube], name: str) -> tuple[Grid, tuple[Window, ...]]:
    first = cubes[0]
    places = [_place(cube, first) for cube in cubes]
    top, left = min(at.row for at in places), min(at.column for at in places)
    height = max(at.row + at.height for at in places) - top
    width = max(at.column + at.width for at in places) - left
    check_size(f"The mosaic of {name}", len(first.bands), height, width)
    grid = Grid(height, width, first.grid.transform @ Affine.translation(left, top), first.grid.crs)
    return grid, tuple(at.relative_to(Window(top, left, height, width)) for at in places)


def _place(cube: Cube, first: Cube) -> Window:
    """Where a cube lies on the first one's grid."""
    if not is_georeferenced(cube.grid.transform):
        raise InputError(
            f"{cube.name} has no georeferencing, so it cannot be placed among other sources. "
            "Georectify it, or use the sources one at a time."
        )
    _check_crs(cube, first)
    to_first = ~first.grid.transform @ cube.grid.transform
    # A small difference in pixel size adds up across the cube.
    drift = np.abs([[to_first.a - 1, to_first.b], [to_first.d, to_first.e - 1]])
    if (drift @ [cube.grid.width, cube.grid.height]).max() > _MISALIGNMENT:
        raise InputError(
            f"{first.name} has pixels of {_pixel(first)}, but {cube.name} has {_pixel(cube)}. "
            + _REGRID
        )
    row, column = round(to_first.f), round(to_first.c)
    if max(abs(to_first.f - row), abs(to_first.c - column)) > _MISALIGNMENT:
        raise InputError(
            f"{first.name} starts at {_corner(first)} and {cube.name} at {_corner(cube)}, which is "
            f"{to_first.c:.2f} columns and {to_first.f:.2f} rows away, not whole pixels. {_REGRID}"
        )
    return Window(row, column, cube.grid.height, cube.grid.width)


def _pixel(cube: Cube) -> str:
    a, b, _, d, e, _ = cube.grid.transform[:6]
    size = f"{np.hypot(a, d):.10g} by {np.hypot(b, e):.10g}"
    mirrored = ", mirrored" if a * e - b * d > 0 else ""
    return f"{size} at a rotation of {np.degrees(np.arctan2(d, a)) + 0:.8g} degrees{mirrored}"


def _corner(cube: Cube) -> str:
    return f"({cube.grid.transform.c:.12g}, {cube.grid.transform.f:.12g})"


def _check_crs(cube: Cube, first: Cube) -> None:
    if cube.grid.crs == first.grid.crs:
        return
    from pyproj import CRS

    ours, theirs = (CRS(each.grid.crs) if each.grid.crs else None for each in (first, cube))
    if ours is None or theirs is None or not ours.equals(theirs, ignore_axis_order=True):
        names = [crs.name if crs else "no known CRS" for crs in (ours, theirs)]
        raise InputError(
            f"{first.name} is in {names[0]}, but {cube.name} is in {names[1]}. {_REGRID} "
            "If they do share a CRS, name it with --source-crs."
        )


def _shared_bands(cubes: Sequence[Cube], assumed: list[str]) -> Bands:
    first, remedy = cubes[0], "Use them one at a time, or pass --wavelengths FILE if one is wrong."
    largest = 0.0
    for cube in cubes[1:]:
        if cube.preprocess != first.preprocess:
            raise InputError(
                f"{first.name} holds {first.preprocess} spectra, but {cube.name} holds "
                f"{cube.preprocess} ones. Combine the raw sources, then transform the result."
            )
        if len(cube.bands) != len(first.bands):
            raise InputError(
                f"{first.name} has {first.bands.span()}, but {cube.name} has {cube.bands.span()}. "
                "Use them one at a time."
            )
        distance = np.abs(cube.bands.wavelength - first.bands.wavelength)
        if (apart := np.flatnonzero(distance > first.bands.tolerance())).size:
            raise InputError(
                f"{first.name} has a band at {first.bands.wavelength[apart[0]]:g} nm where "
                f"{cube.name} has one at {cube.bands.wavelength[apart[0]]:g} nm. {remedy}"
            )
        largest = max(largest, distance.max())
    if largest:
        assumed.append(
            f"The sources' wavelengths differ by up to {largest:.2g} nm, and those of {first.name} "
            "are used; --wavelengths FILE overrides that."
        )
    good = np.logical_and.reduce([cube.bands.good for cube in cubes])
    if not good.any():
        raise InputError(
            f"No band is good in all of {listing(cube.name for cube in cubes)}. "
            "Correct their 'bbl', or use them one at a time."
        )
    # A break in any source's spectrum is a break in the mosaic's.
    _, segment = np.unique([cube.bands.segment for cube in cubes], axis=1, return_inverse=True)
    return replace(first.bands, good=good, segment=segment.ravel().astype(np.int32))


def _depth(places: Sequence[Window]) -> NDArray[np.int32]:
    """How many sources lie on each of the cells into which their edges cut the mosaic."""
    rows = np.array([(at.row, at.row + at.height) for at in places])
    columns = np.array([(at.column, at.column + at.width) for at in places])
    rows, columns = (np.searchsorted(np.unique(edges), edges) for edges in (rows, columns))
    depth = np.zeros((rows.max(), columns.max()), np.int32)
    for down, across in zip(rows, columns, strict=True):
        depth[slice(*down), slice(*across)] += 1
    return depth


def _shared_encoding(cubes: Sequence[Cube], has_gaps: bool) -> Encoding:
    """An encoding that holds the stored values of sources that have one scale and offset."""
    first = cubes[0].encoding
    shared = replace(first, dtype=np.result_type(*{cube.encoding.dtype for cube in cubes}))
    if any(cube.encoding.nodata != first.nodata for cube in cubes):
        # One source's nodata value may be another's data.
        return with_room_for_nodata(replace(shared, nodata=None))
    return with_room_for_nodata(shared) if has_gaps else shared
