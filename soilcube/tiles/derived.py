"""Cubes that are computed from another as they are read."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.decoding import Pixels
from soilcube.provenance import digest_of
from soilcube.tiles.cube import Costs, Cube
from soilcube.tiles.grid import Window
from soilcube.tiles.layout import FLOAT32


def as_pixels(cube: Cube, stored: NDArray[Any]) -> Pixels:
    """Values that a cube gave, ready for kernels."""
    encoding = cube.encoding
    nodata = np.nan if encoding.nodata is None else float(encoding.dtype.type(encoding.nodata))
    flat = np.ascontiguousarray(stored.reshape(len(stored), -1))
    return Pixels(flat, float(encoding.scale), float(encoding.offset), nodata)


def read_pixels(cube: Cube, window: Window, bands: NDArray[np.intp]) -> Pixels:
    return as_pixels(cube, cube.read(window, bands))


@dataclass(frozen=True, eq=False, kw_only=True)
class Derived(Cube):
    """By default, physical values in float32 on the grid of `source`."""

    source: Cube
    digest: str

    @classmethod
    def of(cls, source: Cube, recipe: Any, **own: Any) -> Self:
        """`recipe` is whatever, in JSON, makes this differ from another derived from `source`."""
        inherited: dict[str, Any] = {
            field.name: getattr(source, field.name) for field in fields(Cube)
        }
        digest = digest_of([cls.__name__, recipe])
        inherited |= {"encoding": FLOAT32, "sources": ()}
        return cls(**inherited | own, source=source, digest=digest)

    def costs(self, bands: NDArray[np.intp]) -> Costs:
        read, held = self.source.costs(bands)
        return Costs(read, held + len(bands) * self.encoding.dtype.itemsize)

    def covers(self, window: Window) -> bool:
        return self.source.covers(window)

    @property
    def tile(self) -> int | None:
        return self.source.tile

    def identity(self) -> list[dict[str, str]]:
        entries = self.source.identity()
        return [entry | {"digest": digest_of([entry["digest"], self.digest])} for entry in entries]
