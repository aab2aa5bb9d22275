"""Maps as verbs take and leave them: a Zarr store, a COG, or a dataset."""

from __future__ import annotations

import logging
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from soilcube.engine.jobs import TileJob
from soilcube.engine.outputs import PathLike, already_made
from soilcube.engine.runner import Runner
from soilcube.engine.writing import write_store
from soilcube.errors import InputError
from soilcube.provenance import Record
from soilcube.tiles.maps import Map
from soilcube.tiles.paths import Location, locate
from soilcube.tiles.sources import TIFF_SUFFIXES
from soilcube.tiles.store import read_header, remove_store
from soilcube.tiles.stored import StoredMap, open_stored_map

if TYPE_CHECKING:
    import xarray as xr

MAP_SUFFIXES = (".zarr", *TIFF_SUFFIXES)
# An uncompressed copy with its overviews, and then the COG itself.
_ROOM_FOR_A_COG = 2.0
_log = logging.getLogger(__name__)


def write_map(job: TileJob, path: Location, runner: Runner, overwrite: bool) -> Record:
    """Run a job into a store, or through one into a COG. Returns the finished map's record."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return write_store(job, path, runner, overwrite)
    from soilcube.catalogs.cog import stored_record, write_cog

    found = stored_record(path)
    if already_made(path, job.record, found, overwrite) and found:
        _log.info("%s is up to date.", path)
        return found
    # Tiles go to a store first, so that they are written in parallel and survive an interruption.
    # That store is also the claim on the COG.
    staging = path.with_name(f".{path.name}.zarr")
    try:
        write_store(job, staging, runner, overwrite, _ROOM_FOR_A_COG)
        staged = _open_store(staging)
        write_cog(staged, path, threads=1 if runner.client else runner.workers)
    except InputError:
        # An equal run may have finished first, and removed the store.
        if (found := stored_record(path)) and found.fingerprint == job.record.fingerprint:
            return found
        raise
    with suppress(FileNotFoundError):
        remove_store(staging, staged.layout)
    return staged.record


def open_map(given: PathLike | xr.Dataset) -> Map:
    if not isinstance(given, str | os.PathLike):
        from soilcube.tiles.arrays import array_map

        return array_map(given)
    path = locate(given)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        return _open_store(path)
    from soilcube.catalogs.cog import open_cog

    return open_cog(path)


def _open_store(path: Location) -> StoredMap:
    header = read_header(path)
    if header is None:
        raise InputError(
            f"{path} is not a map that soilcube made. Make one with `soilcube predict`."
        )
    return open_stored_map(path, header)
