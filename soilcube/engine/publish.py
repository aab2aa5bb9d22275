"""`publish`: maps into a STAC catalog."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from soilcube.catalogs.folder import publish_to_folder
from soilcube.engine import options
from soilcube.engine.maps import open_map
from soilcube.engine.outputs import PathLike, output_path
from soilcube.engine.runner import local_cores

if TYPE_CHECKING:
    import xarray as xr


def publish(
    maps: PathLike | xr.Dataset | Sequence[PathLike | xr.Dataset],
    to: PathLike,
    *,
    collection: str | None = None,
    datetime: str | date | None = None,
    license: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
) -> Path:
    """Add maps to a self-contained STAC catalog in the folder `to`. Returns its `catalog.json`."""
    given = options.several(maps)
    return publish_to_folder(
        [open_map(each) for each in given],
        output_path(to),
        collection=collection,
        when=datetime.isoformat() if isinstance(datetime, date) else datetime,
        license=license,
        overwrite=overwrite,
        threads=local_cores(workers),
    )
