"""A tile job run into a Zarr store, and resumed there."""

from __future__ import annotations

import logging
from collections import Counter
from functools import partial

from soilcube.engine.jobs import TileJob
from soilcube.engine.outputs import already_made
from soilcube.engine.plans import check_disk
from soilcube.engine.runner import Runner
from soilcube.errors import InputError
from soilcube.provenance import Record
from soilcube.tiles.grid import Window
from soilcube.tiles.paths import Location
from soilcube.tiles.store import Counts, Header, Store, read_header, remove_store, tile_sizes
from soilcube.tiles.stored import is_whole

_log = logging.getLogger(__name__)


def write_store(
    job: TileJob, path: Location, runner: Runner, overwrite: bool, extra_room: float = 0.0
) -> Record:
    """Run a job into a Zarr store. Only the tiles that have no receipt are computed.

    Returns the finished store's record. `extra_room` is as in `check_disk`.
    """
    store = Store(path.absolute(), job.record, job.layout)
    header, same = _examine(path, job.record, overwrite)
    if header and same and header.finished and is_whole(path, header):
        store.tidy()
        _log.info("%s is up to date.", path)
        return header.record
    resumes = header and same and not header.finished
    # An output that is replaced gives its room back, so it counts as done.
    done = len(tile_sizes(path, header.layout)) // len(header.layout.layers) if header else 0
    check_disk(job, path, done, extra_room)
    if header and not resumes:
        remove_store(path, header.layout)
    missing = None
    try:
        store = store.claim()
        tiles = [tile for tile in enumerate(store.layout.windows) if job.covers(tile[1])]
        counts = _write_tiles(job, store, tiles, runner.showing(job.record.verb))
        if not counts["valid"]:
            remove_store(path, store.layout)
            names = ", ".join(source["name"] for source in job.record.inputs[:3])
            raise InputError(
                f"No pixel holds data: all are nodata or fill (inputs: {names}). Look at the "
                "source with `soilcube info`, and check --nodata."
            )
        store.finish((window for _, window in tiles), {"pixels": dict(counts)})
    except FileNotFoundError as error:
        missing = error.filename  # The claim goes when another run finishes or replaces the store.
    header = read_header(path)
    if not header or header.record.fingerprint != job.record.fingerprint:
        raise InputError(f"{path} was replaced or removed while this run wrote it.")
    if not header.finished:
        raise InputError(
            f"{path} is unfinished, since {missing or 'a file'} went missing while this run wrote "
            "it. Run the same command again."
        )
    return header.record


def _examine(path: Location, record: Record, overwrite: bool) -> tuple[Header | None, bool]:
    """What is at `path`, and whether it is `record`'s output."""
    if (header := read_header(path)) is None:
        try:
            return None, already_made(path, record, None, overwrite)
        except InputError:
            # What seems foreign may be a claim that another run made just now.
            if (header := read_header(path)) is None:
                raise
    return header, already_made(path, record, header.record, overwrite)


def _write_tiles(
    job: TileJob, store: Store, tiles: list[tuple[int, Window]], runner: Runner
) -> Counter[str]:
    done = store.receipts()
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
