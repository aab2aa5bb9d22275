"""The record that every stored output carries, and the fingerprints that tell outputs apart."""

from __future__ import annotations

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from soilcube.errors import InputError
from soilcube.version import __version__

if TYPE_CHECKING:
    from soilcube.tiles.paths import Location

FORMAT_VERSION = 1
_LARGEST_HASHED_FILE = 64 << 20
_HASHED_AT_ONCE = 8 << 20


@dataclass(frozen=True)
class Record:
    """What an output is, and what it was made from. It holds no paths.

    `inputs` has a `name` and a `digest` for each input. `details` are facts for readers of the
    output, and take no part in the fingerprint.
    """

    kind: str
    verb: str
    inputs: list[dict[str, str]]
    parameters: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)
    software: str = f"soilcube {__version__}"

    @property
    def fingerprint(self) -> str:
        """Equal for two outputs exactly when their inputs and parameters are."""
        digests = [source["digest"] for source in self.inputs]
        return digest_of([self.kind, self.verb, digests, self.parameters])

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "fingerprint": self.fingerprint, **asdict(self)}

    @classmethod
    def from_json(cls, stored: Any, name: str) -> Record:
        try:
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{name} has format version {stored['format_version']}, and soilcube "
                    f"{__version__} reads up to version {FORMAT_VERSION}. Upgrade soilcube."
                )
            return cls(**{key: stored[key] for key in cls.__dataclass_fields__})
        except (KeyError, TypeError) as error:
            raise InputError(
                f"soilcube's record in {name} is damaged ({error!r}). Make {name} again."
            ) from error


def digest_of(value: Any) -> str:
    """The SHA-256 of a value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def content_digest(path: Location) -> str:
    """The SHA-256 of a file's bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while part := file.read(_HASHED_AT_ONCE):
            digest.update(part)
    return digest.hexdigest()


def file_digest(path: Location) -> str:
    """A digest that changes with the file. A flight is too large to hash, so its stamp serves."""
    status = path.stat()
    if status.st_size <= _LARGEST_HASHED_FILE:
        return content_digest(path)
    stamp = status.st_mtime_ns if isinstance(status, os.stat_result) else status.version
    return digest_of([path.name, status.st_size, stamp])


@contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` in one step, if the block ends without an error."""
    if not isinstance(path, Path):
        with TemporaryDirectory(prefix="soilcube-") as folder:
            yield Path(folder, path.name)
            path.upload(Path(folder, path.name))
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Location, value: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(value, indent=1, allow_nan=False) + "\n", encoding="utf-8")
