"""The guard on every output: nothing is replaced unasked, and nothing foreign at all."""

import os
from collections.abc import Iterable
from pathlib import Path

from soilcube.errors import InputError
from soilcube.provenance import Record, digest_of
from soilcube.tiles.paths import Location, is_url, lies_in, local_path, locate

PathLike = str | os.PathLike[str]


def output_path(output: PathLike, *suffixes: str) -> Path:
    """An output that must be on this machine."""
    path = local_path(output)
    _check_kind(path, suffixes)
    folder = path if path.is_dir() else next(up for up in path.absolute().parents if up.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path} cannot be written: {folder} is not a writable folder.")
    return path


def output_folder(output: PathLike) -> Path:
    """A folder on this machine that files go into."""
    if (path := output_path(output)).is_file():
        raise InputError(f"{path} is a file, and this output is a folder. Choose another.")
    return path


def output_location(output: PathLike, *suffixes: str) -> Location:
    """An output on this machine or on object storage."""
    if not is_url(output):
        return output_path(output, *suffixes)
    path = locate(output)
    _check_kind(path, suffixes)
    return path


def _check_kind(path: Location, suffixes: tuple[str, ...]) -> None:
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"The output {path} must end in {' or '.join(suffixes)}. Rename it.")
    if suffixes and (path.is_file() if path.suffix.lower() == ".zarr" else path.is_dir()):
        found, needed = ("folder", "file") if path.is_dir() else ("file", "folder")
        raise InputError(f"{path} is a {found}, and this output is a {needed}. Choose another.")


def check_apart(path: Location, inputs: Iterable[object]) -> None:
    """Refuse an output that is, holds or lies inside one of the inputs that are paths."""
    for source in inputs:
        if isinstance(source, str | os.PathLike):
            place = locate(source)
            if lies_in(place, path) or lies_in(path, place):
                raise InputError(
                    f"The output {path} would overwrite the input {source}. Choose another."
                )


def already_made(path: Location, record: Record, found: Record | None, overwrite: bool) -> bool:
    """Whether `path` holds `record`'s output. If not, and there is no error, it may be replaced.

    `found` is the record at `path`, or None if soilcube wrote nothing there.
    """
    if found is None:
        if _is_occupied(path):
            raise InputError(
                f"{path} exists, and soilcube did not write it, so it is left alone. "
                "Choose another output, or remove it yourself."
            )
        return False
    if found.fingerprint == record.fingerprint:
        return True
    if not overwrite:
        raise InputError(
            f"{path} was made from {_difference(found, record)}. "
            "Pass --overwrite to replace it, or choose another output."
        )
    return False


def _is_occupied(path: Location) -> bool:
    if path.is_dir():
        # Some servers go on listing a folder after its last object is removed.
        names = (entry.name for entry in path.iterdir()) if isinstance(path, Path) else path.sizes()
        return any(not name.startswith(".") for name in names)
    return path.exists() and path.stat().st_size > 0


def _difference(found: Record, record: Record) -> str:
    if found.verb != record.verb:
        return f"another command, `soilcube {found.verb}`"
    changed = [
        name
        for name, value in record.parameters.items()
        if digest_of(found.parameters.get(name)) != digest_of(value)
    ]
    return f"other parameters ({', '.join(changed)})" if changed else "other inputs"
