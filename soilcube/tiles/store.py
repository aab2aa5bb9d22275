"""A Zarr store that is being written, a tile at a time, by any number of runs.

A run claims the store by creating its root document, which holds the fingerprint. Every file is
first written in a work folder named after that fingerprint, then renamed into place. Removing the
folder therefore stops every writer of that fingerprint, with no lock.
"""

from __future__ import annotations

import json
import shutil
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from soilcube.errors import InputError
from soilcube.provenance import Record, write_json
from soilcube.tiles.chunks import chunk_key, pack
from soilcube.tiles.grid import Window
from soilcube.tiles.layout import Layout
from soilcube.tiles.zarr_metadata import ROOT, metadata_files

ATTRIBUTE = "soilcube"
_WORK_PREFIX = ".unfinished-"
_MARK = "spatial_ref/soilcube"
_BARE_GROUP = {"zarr_format": 3, "node_type": "group"}
Counts = dict[str, int]


class Header(NamedTuple):
    """What a store's root document says of it."""

    record: Record
    layout: Layout
    finished: bool
    tile_files: int


def read_header(path: Path) -> Header | None:
    """None for anything but a store that soilcube wrote."""
    try:
        stored = json.loads((path / ROOT).read_bytes())["attributes"][ATTRIBUTE]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    record = Record.from_json(stored, path.name)
    # xarray copies attributes to whatever it writes, but it does not copy this file.
    if stored.get("finished", True) and not (path / _MARK).exists():
        return None
    try:
        layout = Layout.from_json(stored["layout"])
        return Header(record, layout, stored["finished"], stored["tile_files"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path / ROOT} is damaged ({error!r}). Make {path.name} again."
        ) from error


def unfinished(name: object, record: Record) -> InputError:
    return InputError(
        f"{name} is unfinished: its run was interrupted, or is still going. Run the same "
        f"`soilcube {record.verb}` command again to finish it."
    )


def still_holds(path: Path, fingerprint: str) -> bool:
    """Whether a store that was opened has been neither removed nor replaced since."""
    try:
        return (path / _MARK).read_text() == fingerprint
    except FileNotFoundError:
        return False


def tile_sizes(path: Path, layout: Layout) -> list[int]:
    """The size of each tile's file."""
    patterns = (f"{name}/c/{'0/' * bool(layout.of(name).bands)}*/*" for name in layout.layers)
    return [file.stat().st_size for pattern in patterns for file in path.glob(pattern)]


def remove_store(path: Path, layout: Layout) -> None:
    """Delete what soilcube wrote in a store, and the folder too if that was all."""
    # In this order, no reader takes what is left after an interruption for a whole store.
    own = json.loads((path / ROOT).read_bytes())["attributes"][ATTRIBUTE] | {"finished": False}
    write_json(path / ROOT, _BARE_GROUP | {"attributes": {ATTRIBUTE: own}})
    for file in (_MARK, *(f"{layer}/{ROOT}" for layer in layout.layers)):
        (path / file).unlink(missing_ok=True)
    arrays = [path / name for name in (*layout.layers, *layout.coordinates())]
    for folder in (*path.glob(_WORK_PREFIX + "*"), *arrays):
        shutil.rmtree(folder, ignore_errors=True)
    (path / ROOT).unlink(missing_ok=True)
    with suppress(OSError):
        path.rmdir()


@dataclass(frozen=True)
class Store:
    path: Path
    record: Record
    layout: Layout

    @property
    def _work(self) -> Path:
        return self.path / (_WORK_PREFIX + self.record.fingerprint[:16])

    def claim(self) -> Store:
        """Create the store, or join an unfinished one of the same fingerprint, with its tiling."""
        self._work.mkdir(parents=True, exist_ok=True)
        scratch = self._scratch([self._root(_BARE_GROUP, None)])
        try:
            (self.path / ROOT).hardlink_to(scratch)
        except FileExistsError:
            pass
        except OSError:  # This file system has no hard links.
            with suppress(FileExistsError), (self.path / ROOT).open("xb") as file:
                file.write(scratch.read_bytes())
        header = read_header(self.path)
        if header is None or header.record.fingerprint != self.record.fingerprint:
            shutil.rmtree(self._work, ignore_errors=True)
            raise InputError(
                f"Another run is writing {self.path} from other inputs or parameters. "
                "Choose another output, or wait for that run to end."
            )
        return replace(self, layout=header.layout)

    def receipts(self) -> dict[int, Counts]:
        """The counts of each tile that is already written, by its number."""
        found, windows = {}, self.layout.windows
        for receipt in self._work.glob("*.receipt"):
            # After a power cut, a receipt may outlive the files that it is for.
            with suppress(OSError, ValueError):
                number, stored = int(receipt.stem), json.loads(receipt.read_bytes())
                if stored["sizes"] == [
                    file.stat().st_size for file in self._files(windows[number])
                ]:
                    found[number] = stored["counts"]
        return found

    def write_tile(
        self, number: int, window: Window, layers: Iterable[NDArray[Any]], counts: Counts
    ) -> None:
        files = zip(self._files(window), self.layout.layers, layers, strict=True)
        sizes = [
            self._put(file, pack(self.layout.of(name), values)) for file, name, values in files
        ]
        receipt = json.dumps({"sizes": sizes, "counts": counts})
        self._put(self._work / f"{number}.receipt", [receipt.encode()])

    def finish(self, details: dict[str, Any]) -> None:
        """Write the arrays' metadata, which lets other programs open them, then the root."""
        root, files = metadata_files(self.layout, self.record.details)
        for key, content in (files | {_MARK: self.record.fingerprint.encode()}).items():
            self._put(self.path / key, [content])
        described = replace(
            self, record=replace(self.record, details=self.record.details | details)
        )
        self._put(
            self.path / ROOT, [described._root(root, len(tile_sizes(self.path, self.layout)))]
        )
        self.tidy()

    def tidy(self) -> None:
        shutil.rmtree(self._work, ignore_errors=True)

    def _files(self, window: Window) -> list[Path]:
        return [self.path / chunk_key(self.layout, name, window) for name in self.layout.layers]

    def _root(self, document: dict[str, Any], tile_files: int | None) -> bytes:
        state = {"finished": tile_files is not None, "tile_files": tile_files or 0}
        own = self.record.to_json() | state | {"layout": self.layout.to_json()}
        return json.dumps(document | {"attributes": {ATTRIBUTE: own}}, indent=1).encode()

    def _scratch(self, parts: Iterable[bytes]) -> Path:
        scratch = self._work / uuid.uuid4().hex
        with scratch.open("wb") as file:
            file.writelines(parts)
        return scratch

    def _put(self, destination: Path, parts: Iterable[bytes]) -> int:
        """Write a file in one step, and return its size."""
        scratch = self._scratch(parts)
        size = scratch.stat().st_size
        if destination.parent != self._work:
            destination.parent.mkdir(parents=True, exist_ok=True)
        scratch.replace(destination)
        return size
