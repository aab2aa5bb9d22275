"""Read the samples of a vector file."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from soilcube.errors import InputError, listing


def read_vector(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """A GeoDataFrame of the one layer that can hold samples, and what was assumed."""
    # Importing GDAL and geopandas would slow every command that is given a table.
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    if not path.exists():
        raise InputError(f"{path} does not exist. Name a table or a vector file of samples.")
    try:
        layers = dict(pyogrio.list_layers(path))
        layer = _sample_layer(layers, path.name)
        frame: pd.DataFrame = pyogrio.read_dataframe(path, layer=layer, fid_as_index=True)
        fields = pyogrio.read_info(path, layer=layer)
        for field, dtype in zip(fields["fields"], fields["dtypes"], strict=True):
            if str(dtype).startswith("int") and frame[field].dtype.kind == "f":
                # Blanks turn integers into floats, which cannot hold a long id.
                filled = pyogrio.read_dataframe(
                    path,
                    layer=layer,
                    columns=[field],
                    fids=frame.index[frame[field].notna()].to_numpy(),
                    read_geometry=False,
                    fid_as_index=True,
                )
                frame[field] = filled[field].astype("Int64")
    except (DataLayerError, DataSourceError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path.name} cannot be read as a vector file ({error}). Give a GeoPackage, GeoJSON or "
            "a shapefile with all its parts, or a table whose name ends in .csv, .tsv or .xlsx."
        ) from error
    chosen = f"Took the layer '{layer}' of {path.name}: no other has points or polygons."
    return frame.reset_index(drop=True), [chosen] if len(layers) > 1 else []


def _sample_layer(layers: dict[str, str | None], name: str) -> str:
    """The one layer of points or polygons, given each layer's type of geometry."""
    usable = [layer for layer, kind in layers.items() if kind and "LineString" not in kind]
    if len(usable) > 1:
        raise InputError(
            f"{name} has several layers that could hold the samples: {listing(usable)}. "
            f"Save one to a file of its own, as with: ogr2ogr samples.gpkg {name} {usable[0]}"
        )
    if not layers:
        raise InputError(f"{name} has no layers. Export the samples again.")
    return (usable or list(layers))[0]
