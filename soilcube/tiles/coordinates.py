"""The columns of a table that hold its positions."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyproj import CRS
from pyproj.exceptions import CRSError

from soilcube.errors import InputError
from soilcube.tiles.columns import numeric_column

WGS84 = CRS.from_epsg(4326)

# Each axis name, with its kind and whether it comes first. Only names of one kind are paired.
_AXES = {
    **dict.fromkeys(["longitude", "long", "lon", "lng"], ("degrees", 0)),
    **dict.fromkeys(["latitude", "lat"], ("degrees", 1)),
    **dict.fromkeys(["easting", "east", "utme"], ("compass", 0)),
    **dict.fromkeys(["northing", "north", "utmn"], ("compass", 1)),
    "x": ("plane", 0),
    "y": ("plane", 1),
}
_NAME = re.compile(
    rf"(?P<prefix>gps|decimal|utm|point|coord|map|)(?P<axis>{'|'.join(_AXES)})"
    r"(?P<suffix>coord(?:inate)?|utm|m|dd|deg(?:rees)?|wgs84|(?:epsg)?(?P<code>\d{4,5})|)"
)
_UNITS_AND_PUNCTUATION = re.compile(r"[(\[](?!epsg).*[)\]]|[\W_]")


@dataclass(frozen=True)
class CoordinateColumns:
    x: str
    y: str
    in_degrees: bool
    """Whether they are named longitude and latitude."""
    crs: CRS | None
    """From an EPSG code in their names."""

    def __str__(self) -> str:
        return f"'{self.x}' and '{self.y}'"

    def read(self, frame: pd.DataFrame, source: str) -> NDArray[np.float64]:
        """(row, 2), with NaN for both where either is missing."""
        xy = np.column_stack([numeric_column(frame, name, source) for name in (self.x, self.y)])
        xy[np.isnan(xy).any(axis=1)] = np.nan
        return xy


def coordinate_columns(frame: pd.DataFrame) -> list[CoordinateColumns]:
    """Every pair of coordinate columns: those with an EPSG code, then degrees, then the rest.

    A pair with nothing in it comes last.
    """
    axes: dict[tuple[str, str, str, str | None], dict[int, str]] = {}
    for label in frame.columns:
        if parts := _NAME.fullmatch(_UNITS_AND_PUNCTUATION.sub("", str(label).lower())):
            kind, axis = _AXES[parts["axis"]]
            pair = axes.setdefault((kind, parts["prefix"], parts["suffix"], parts["code"]), {})
            # In a tie the later column wins, since R writes its row numbers first, as X.
            pair[axis] = str(label)
    pairs = []
    for (kind, _, _, code), pair in axes.items():
        crs = _from_code(code)
        if len(pair) == 2 and (crs or not code):
            pairs.append(CoordinateColumns(pair[0], pair[1], kind == "degrees", crs))
    return sorted(
        pairs,
        key=lambda pair: (bool(frame[pair.x].isna().all()), not pair.crs, not pair.in_degrees),
    )


def check_degrees(xy: NDArray[np.float64], rows: NDArray[np.intp], what: str, source: str) -> None:
    """Refuse longitudes and latitudes that are on no globe. `rows` has the row of each."""
    wrong = np.flatnonzero((np.abs(xy) > (360, 90)).any(axis=1))
    if not wrong.size:
        return
    if not (np.abs(xy) > (90, 360)).any():
        remedy = "They seem to be swapped: exchange them."
    elif 2 * len(wrong) > np.isfinite(xy[:, 0]).sum():
        remedy = "If they are projected coordinates, name their CRS, as in --crs EPSG:32633."
    else:
        remedy = "Correct the position in decimal degrees, or leave it empty."
    longitude, latitude = xy[wrong[0]]
    raise InputError(
        f"In {source}, {what} are read as longitude and latitude, but row {rows[wrong[0]] + 1} "
        f"has longitude {longitude:.10g} and latitude {latitude:.10g}, which is out of range. "
        f"{remedy}"
    )


def _from_code(code: str | None) -> CRS | None:
    try:
        return CRS.from_epsg(code) if code else None
    except CRSError:
        return None
