"""A cube with larger pixels, each the mean of a square of the source's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from soilcube.kernels.decoding import blank_pixels
from soilcube.kernels.regridding import add_to_cells
from soilcube.tiles.cube import Costs, Cube, Reading
from soilcube.tiles.derived import Derived, as_pixels
from soilcube.tiles.grid import Window

# Sums run over fixed blocks of the source, so that no mean depends on the window.
_BLOCK = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class _Averaged(Derived):
    side: int

    def _under(self, window: Window) -> Window:
        part = Window(*(self.side * number for number in window)).overlap(self.source.grid.whole)
        assert part is not None
        return part

    def costs(self, bands: NDArray[np.intp]) -> Costs:
        read, held = self.source.costs(bands)
        return Costs(
            read * self.side**2,
            held * min(self.side**2, (_BLOCK / self.tile) ** 2) + 12 * len(bands),
        )

    def covers(self, window: Window) -> bool:
        return self.source.covers(self._under(window))

    @property
    def tile(self) -> int:
        """Small enough that a tile is not a large part of the flight."""
        return max(_BLOCK >> max((self.side - 1).bit_length() - 2, 0), 8)

    def read(self, window: Window, bands: NDArray[np.intp]) -> NDArray[Any]:
        return self.read_traced(window, bands).stored

    def read_traced(self, window: Window, bands: NDArray[np.intp]) -> Reading:
        source, under, side = self.source, self._under(window), self.side
        sums = np.zeros((len(bands), *window[2:]))
        counts = np.zeros(sums.shape, np.float32)
        # A cell is traced to the lowest-numbered source under it.
        numbers = np.full(window[2:], np.nan, np.float32)
        totals: dict[str, int] = {}
        for _, part in under.split(_BLOCK):
            if not source.covers(part):
                continue
            stored, traced, found = source.read_traced(part, bands)
            pixels, within = as_pixels(source, stored), part.relative_to(under)
            blank = blank_pixels(pixels, source.preprocess == "raw").reshape(part[2:])
            room, corner = np.zeros((3, part.width)), (within.row, within.column)
            add_to_cells(pixels, np.where(blank, np.nan, 1.0), corner, side, room, sums, counts)
            totals |= {name: totals.get(name, 0) + count for name, count in found.items()}
            if traced is not None:
                rows, columns = (np.arange(cut.start, cut.stop) // side for cut in within.slices)
                for axis, cells in enumerate((rows, columns)):
                    traced = np.fmin.reduceat(traced, np.unique(cells, return_index=True)[1], axis)
                cells = numbers[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
                np.fmin(cells, traced, out=cells)
        with np.errstate(invalid="ignore"):
            means = np.divide(sums, counts, out=counts, casting="same_kind")
        return Reading(means, numbers if self.sources else None, totals)


def averaged(cube: Cube, side: int) -> Cube:
    """Means over squares of `side` pixels. Nodata and fill take no part."""
    if side == 1:
        return cube
    grid = cube.grid
    coarse = replace(
        grid,
        height=-(-grid.height // side),
        width=-(-grid.width // side),
        transform=grid.transform @ Affine.scale(side),
    )
    return _Averaged.of(cube, side, grid=coarse, sources=cube.sources, side=side)
