"""Pixel grids, and their division into tiles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from affine import Affine


class Window(NamedTuple):
    """A rectangle of whole pixels."""

    row: int
    column: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row, self.row + self.height), slice(self.column, self.column + self.width)

    def overlap(self, other: Window) -> Window | None:
        row, column = max(self.row, other.row), max(self.column, other.column)
        height = min(self.row + self.height, other.row + other.height) - row
        width = min(self.column + self.width, other.column + other.width) - column
        return Window(row, column, height, width) if height > 0 and width > 0 else None

    def relative_to(self, other: Window) -> Window:
        return Window(self.row - other.row, self.column - other.column, self.height, self.width)


@dataclass(frozen=True)
class Grid:
    """Where a raster's pixels lie.

    `transform` takes (column, row) of a pixel's corner to map coordinates, and may rotate.
    `crs` is WKT. A raster with no georeferencing has the identity transform and no CRS.
    """

    height: int
    width: int
    transform: Affine
    crs: str | None

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def is_rotated(self) -> bool:
        return bool(self.transform.b or self.transform.d)

    def tiles(self, height: int, width: int) -> list[Window]:
        """Cover the grid with tiles, row by row. Those at the far edges are cut short."""
        return [
            Window(row, column, min(height, self.height - row), min(width, self.width - column))
            for row in range(0, self.height, height)
            for column in range(0, self.width, width)
        ]
