"""Cubes as verbs take them: opened, corrected by the user's options, and ready for kernels."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from soilcube.engine import options
from soilcube.kernels.decoding import Pixels, blank_pixels, decode
from soilcube.provenance import Record
from soilcube.tiles.band_metadata import Overrides
from soilcube.tiles.cube import Cube
from soilcube.tiles.grid import Window
from soilcube.tiles.mosaic import combine
from soilcube.tiles.sources import expand, open_cube, overridden

if TYPE_CHECKING:
    import xarray as xr

OneCube: TypeAlias = "str | os.PathLike[str] | xr.Dataset | xr.DataArray"
Cubes: TypeAlias = "OneCube | Sequence[OneCube]"

_log = logging.getLogger(__name__)
_TILE = 256
_MOST_VALUES_IN_A_TILE = 1 << 25
_PROBE_SIDE = 16
_PROBED_PIXELS = 2048


class SourceOptions(TypedDict, total=False):
    """What a user can say in place of a source's own metadata."""

    wavelengths: str | Path | Sequence[float] | None
    scale: float | None
    nodata: float | None
    source_crs: str | None
    bad_bands: options.Ranges | None


@dataclass(frozen=True)
class Source:
    """A cube, and all that an output's record must say of it."""

    cube: Cube
    parts: tuple[Cube, ...]
    overrides: Overrides

    def record(self, kind: str, verb: str, parameters: dict[str, Any], **details: Any) -> Record:
        cube = self.cube
        inputs = [entry for part in self.parts for entry in part.identity()]
        stated = {
            name: value for name, value in asdict(self.overrides).items() if value not in (None, ())
        }
        if not np.isfinite(stated.get("nodata", 0)):
            stated["nodata"] = str(stated["nodata"])  # JSON has no such number.
        known = {
            "acquired": cube.acquired,
            "assumed": list(cube.assumed),
            "preprocess": cube.preprocess,
        }
        return Record(kind, verb, inputs, parameters | {"source": stated}, known | details)

    def announce(self) -> None:
        """Say what was assumed, unless `ingest` has said it already."""
        if any(not file.is_dir() for file in self.cube.files):
            for sentence in self.cube.assumed:
                _log.warning("%s: %s", self.cube.name, sentence)


def open_source(cubes: Cubes, source_options: SourceOptions) -> Source:
    if unknown := set(source_options) - set(SourceOptions.__annotations__):
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    # Equal options must give one fingerprint, whichever types they come in.
    nodata, crs = source_options.get("nodata"), source_options.get("source_crs")
    overrides = Overrides(
        options.wavelength_list(source_options.get("wavelengths")),
        options.scale(source_options.get("scale")),
        None if nodata is None else float(nodata),
        None if crs is None else str(crs),
        options.ranges(source_options.get("bad_bands"), "--bad-bands"),
    )
    parts: dict[object, Cube] = {}
    for given in options.several(cubes):
        if isinstance(given, str | os.PathLike):
            # A pattern may match both a header and its binary.
            opened = (open_cube(path, overrides) for path in expand(given))
            parts |= {frozenset(file.resolve() for file in cube.files): cube for cube in opened}
        else:
            from soilcube.tiles.arrays import array_cube

            parts[id(given)] = overridden(array_cube(given), overrides)
    return Source(combine(list(parts.values())), tuple(parts.values()), overrides)


def choose_tile(cube: Cube, tile: int | None) -> int:
    """The side of a tile: the user's, or the stored one, or one that keeps memory in bounds."""
    if tile is not None:
        options.at_least(tile, 1, "--tile")
        return int(tile)
    side = _TILE
    while side * side * len(cube.bands) > _MOST_VALUES_IN_A_TILE:
        side //= 2
    return cube.tile or side


def as_pixels(cube: Cube, stored: NDArray[Any]) -> Pixels:
    encoding = cube.encoding
    nodata = np.nan if encoding.nodata is None else float(encoding.dtype.type(encoding.nodata))
    flat = np.ascontiguousarray(stored.reshape(len(stored), -1))
    return Pixels(flat, float(encoding.scale), float(encoding.offset), nodata)


def read_pixels(cube: Cube, window: Window, bands: NDArray[np.intp]) -> Pixels:
    return as_pixels(cube, cube.read(window, bands))


def probe(cube: Cube, bands: NDArray[np.intp]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """From a few scattered windows: spectra as (band, pixel), and the stored values of any fill."""
    tiles = [tile for tile in cube.grid.tiles(_TILE, _TILE) if cube.covers(tile)]
    generator = np.random.default_rng(0)
    spectra, fills = [np.empty((len(bands), 0))], [np.empty(0)]
    # Reading part of a stored tile costs the whole, so there, fewer and larger windows are taken.
    side = 2 * _PROBE_SIDE if cube.tile else _PROBE_SIDE
    for number in np.resize(generator.permutation(len(tiles)), 64 if tiles else 0):
        tile = tiles[number]
        row, column = (int(generator.integers(0, length)) // side * side for length in tile[2:])
        window = Window(tile.row + row, tile.column + column, side, side).overlap(tile)
        assert window is not None
        pixels = read_pixels(cube, window, bands)
        values, blank = decode(pixels), blank_pixels(pixels, cube.preprocess == "raw")
        spectra.append(values[:, ~blank])
        fills.append(pixels.stored[0, blank & np.isfinite(values[0])])
        if sum(part.shape[1] for part in spectra) >= _PROBED_PIXELS:
            break
    return np.concatenate(spectra, axis=1), np.unique(np.concatenate(fills))
