"""`extract`: the mean spectrum under each sample."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from soilcube.engine import options
from soilcube.engine.cubes import Cubes, SourceOptions, as_pixels, open_source
from soilcube.engine.outputs import PathLike
from soilcube.engine.runner import Runner, open_runner
from soilcube.engine.tables import Table, deliver_table, frame_digest
from soilcube.errors import InputError, listing
from soilcube.kernels.decoding import blank_pixels, decode
from soilcube.provenance import digest_of
from soilcube.tiles.cube import Cube
from soilcube.tiles.footprints import Footprint, footprint, pixel_size_metres
from soilcube.tiles.grid import Window
from soilcube.tiles.samples import Samples, read_samples
from soilcube.tiles.spectra import band_name
from soilcube.tiles.tables import printable

_log = logging.getLogger(__name__)
# Sums are taken over fixed blocks, so that no mean depends on how the cube is tiled.
_BLOCK = 256
_PIXELS_AT_A_TIME = 4096


class _Piece(NamedTuple):
    """The part of a sample's footprint that lies in one block."""

    sample: int
    window: Window
    mask: NDArray[np.bool_]


def extract(
    cubes: Cubes,
    output: PathLike | None = None,
    *,
    samples: Table,
    crs: str | None = None,
    radius: float = 0.0,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    **source_options: Unpack[SourceOptions],
) -> pd.DataFrame:
    """The samples' own columns, then the mean of each good band over each sample's footprint.

    A point's footprint is the pixels within `radius` metres; with 0, the pixel that holds it.
    `attrs["soilcube"]["dropped"]` lists each sample that got no spectrum, and why.
    """
    options.at_least(radius, 0, "--radius")
    source = open_source(cubes, source_options)
    source.announce()
    if radius and source.cube.grid.crs is None:
        _log.warning("%s has no CRS, so --radius is in its own units.", source.cube.name)
    if not isinstance(samples, str | os.PathLike | pd.DataFrame):
        raise InputError(f"Samples are a path or a DataFrame, not {type(samples).__name__}.")
    given = Path(samples).expanduser() if isinstance(samples, str | os.PathLike) else samples
    located = read_samples(given, crs, source.cube.grid.crs)
    for sentence in located.assumed:
        _log.warning("%s", sentence)
    places = shapely.to_wkb(located.geometry, hex=True).tolist()
    identity = {"name": located.name, "digest": digest_of([frame_digest(located.frame), places])}
    record = source.record("spectra", "extract", {"radius": float(radius)})
    record = replace(record, inputs=[*record.inputs, identity])

    def make() -> tuple[pd.DataFrame, dict[str, Any]]:
        with open_runner(workers, scheduler) as runner:
            return _spectra(source.cube, located, radius, runner.showing("extract"))

    table = deliver_table(record, make, output, overwrite, [*source.cube.files, samples])
    _report_dropped(table.attrs["soilcube"]["dropped"], located)
    return table


def _spectra(
    cube: Cube, samples: Samples, radius: float, runner: Runner
) -> tuple[pd.DataFrame, dict[str, Any]]:
    columns = [band_name(wavelength) for wavelength in cube.bands.wavelength[cube.bands.good]]
    if taken := [name for name in columns if name in samples.frame.columns]:
        raise InputError(
            f"{samples.name} already has band columns ({listing(taken)}). Remove or rename them."
        )
    footprints = [footprint(cube.grid, geometry, radius) for geometry in samples.geometry]
    sums = np.zeros((len(footprints), len(columns)))
    counts = np.zeros(sums.shape, np.int64)
    blocks = _by_block(footprints)
    for pieces, results in zip(blocks, runner(partial(_sum_pieces, cube), blocks), strict=True):
        for piece, (total, count) in zip(pieces, results, strict=True):
            sums[piece.sample] += total
            counts[piece.sample] += count

    kept = counts.any(axis=1)
    dropped = [
        {"row": int(row) + 1, "reason": _reason(samples.geometry[row], footprints[row])}
        for row in np.flatnonzero(~kept)
    ]
    if not kept.any():
        raise _no_sample(cube, samples, dropped)
    means = np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
    own = samples.frame[kept].reset_index(drop=True)
    table = pd.concat([own, pd.DataFrame(means[kept], columns=columns)], axis=1)
    size = pixel_size_metres(cube.grid)
    described = {
        "radius": float(radius),
        "pixel_size": size and [float(side) for side in size],
        "pixels": float(np.median(counts[kept].max(axis=1))),
    }
    return table, {"bands": cube.bands.to_json(), "footprint": described, "dropped": dropped}


def _by_block(footprints: list[Footprint | None]) -> list[list[_Piece]]:
    blocks: dict[Window, list[_Piece]] = defaultdict(list)
    for sample, found in enumerate(footprints):
        if found is None:
            continue
        for block, part in found.window.split(_BLOCK):
            mask = found.mask[part.relative_to(found.window).slices]
            if mask.any():
                blocks[block].append(_Piece(sample, part, mask))
    return [blocks[block] for block in sorted(blocks)]


def _sum_pieces(
    cube: Cube, pieces: list[_Piece]
) -> list[tuple[NDArray[np.float64], NDArray[np.int64]]]:
    """Each band's sum and count of values, for each piece of one block."""
    good = np.flatnonzero(cube.bands.good)
    around = Window.around([piece.window for piece in pieces])
    # A stored tile is unpacked once for all its samples. Other sources are read piece by piece.
    shared = cube.read(around, good) if cube.tile else None
    results = []
    for _, window, mask in pieces:
        if shared is None:
            stored = cube.read(window, good)[:, mask]
        else:
            stored = shared[(..., *window.relative_to(around).slices)][:, mask]
        total, count = np.zeros(len(good)), np.zeros(len(good), np.int64)
        for start in range(0, stored.shape[1], _PIXELS_AT_A_TIME):
            pixels = as_pixels(cube, stored[:, start : start + _PIXELS_AT_A_TIME])
            values = decode(pixels)[:, ~blank_pixels(pixels, cube.preprocess == "raw")]
            total += np.nansum(values, axis=1)
            count += np.isfinite(values).sum(axis=1)
        results.append((total, count))
    return results


def _reason(geometry: shapely.Geometry | None, found: Footprint | None) -> str:
    if geometry is None:
        return "no usable position"
    return "outside the cube" if found is None else "on nodata"


def _no_sample(cube: Cube, samples: Samples, dropped: list[dict[str, Any]]) -> InputError:
    reasons = pd.Series([entry["reason"] for entry in dropped]).value_counts()
    grid = cube.grid
    corners = shapely.multipoints(
        [grid.transform @ (x, y) for x in (0, grid.width) for y in (0, grid.height)]
    )

    def extent(geometry: Any) -> str:
        west, south, east, north = shapely.total_bounds(geometry)
        return f"x {west:.8g} to {east:.8g}, y {south:.8g} to {north:.8g}"

    return InputError(
        f"No sample of {samples.name} lies on data in {cube.name} "
        f"({', '.join(f'{reason}: {count}' for reason, count in reasons.items())}). In the cube's "
        f"coordinates the samples span {extent(samples.geometry)}, and the cube {extent(corners)}. "
        "Check --crs, and that x and y are not swapped."
    )


def _report_dropped(dropped: list[dict[str, Any]], samples: Samples) -> None:
    first = samples.frame.columns[0]
    for entry in dropped:
        label = samples.frame[first].iloc[entry["row"] - 1]
        _log.warning(
            "Dropped row %d (%s = %s): %s.",
            entry["row"],
            first,
            printable(str(label)),
            entry["reason"],
        )
