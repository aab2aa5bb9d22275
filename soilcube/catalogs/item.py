"""The STAC item that describes a map."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyproj
import pystac
from shapely.geometry import mapping

from soilcube.catalogs.cog import layer_unit
from soilcube.catalogs.footprint import ground_transform
from soilcube.catalogs.ids import target_of
from soilcube.catalogs.period import UNKNOWN
from soilcube.catalogs.publication import Publication
from soilcube.catalogs.survey import Statistics
from soilcube.catalogs.thumbnail import COLOUR_MAP
from soilcube.provenance import FORMAT_VERSION, content_digest
from soilcube.tiles.grid import Grid
from soilcube.tiles.maps import Map

Document = dict[str, Any]

# Every document carries this field, which also shows that soilcube wrote it.
VERSION_FIELD = "soilcube:format_version"
FINGERPRINT_FIELD = "soilcube:fingerprint"
UNKNOWN_TIME_FIELD = "soilcube:datetime_unknown"

_EXTENSIONS = [
    f"https://stac-extensions.github.io/{extension}/schema.json"
    for extension in (
        "file/v2.1.0",
        "processing/v1.2.0",
        "projection/v2.0.0",
        "raster/v2.0.0",
        "render/v2.0.0",
    )
]
_SHA256_MULTIHASH = "1220"
# Named one by one, since the rest of a validation may describe private samples.
_PUBLIC_SCORES = ("scheme", "n", "r2", "rmse", "mae", "bias", "coverage_90")
_LAYER_DESCRIPTIONS = {
    "prediction": "Predicted value",
    "lower": "Lower end of the 90% prediction interval",
    "upper": "Upper end of the 90% prediction interval",
    "applicable": "1 where a pixel resembles the samples, 0 where the model extrapolates",
    "variance": "Variance of the prediction's error",
    "mode": "Most likely value",
    "source": "The flight line that a pixel comes from: its place in soilcube:sources, from 1",
}


@dataclass(frozen=True)
class AssetFile:
    """Where readers find an asset, and how they can check it."""

    href: str
    size: int
    checksum: str

    @classmethod
    def of(cls, path: Path, href: str) -> AssetFile:
        return cls(href, path.stat().st_size, _SHA256_MULTIHASH + content_digest(path))


def map_item(publication: Publication, cog: AssetFile, thumbnail: AssetFile) -> Document:
    """The item, without links: those depend on where it goes."""
    entry = publication.entry
    source, period = entry.source, entry.period
    software, _, version = source.record.software.partition(" ")
    render = {
        "title": target_of(source),
        "assets": ["map"],
        "bidx": [1],
        "rescale": [list(publication.colour_range)],
        "colormap_name": COLOUR_MAP,
        "nodata": "nan",
    }
    item = pystac.Item(
        id=entry.id,
        collection=entry.collection,
        geometry=mapping(publication.footprint.geometry),
        bbox=publication.footprint.bbox,
        datetime=period.moment,
        start_datetime=None if period.moment == period.end else period.start,
        end_datetime=None if period.moment == period.end else period.end,
        stac_extensions=list(_EXTENSIONS),
        extra_fields={VERSION_FIELD: FORMAT_VERSION},
        properties={
            "title": f"{target_of(source)}: {entry.id}",
            "description": _description(publication),
            **_projection(source.grid),
            "processing:software": {software: version},
            "processing:lineage": f"Made by `soilcube {source.record.verb}`.",
            "renders": {source.layers[0]: render},
            **_facts(source),
            **({UNKNOWN_TIME_FIELD: True} if period is UNKNOWN else {}),
        },
        assets={
            "map": _asset(cog, "Map", pystac.MediaType.COG, "data", _raster(publication)),
            "thumbnail": _asset(thumbnail, "Thumbnail", pystac.MediaType.PNG, "thumbnail", {}),
        },
    )
    return item.to_dict(include_self_link=False, transform_hrefs=False)


def describes(item: Document, publication: Publication, cog: AssetFile) -> bool:
    """Whether a stored item shows that `cog` is intact and holds this publication's values."""
    expected = {"file:checksum": cog.checksum, **_raster(publication)}
    stored = item.get("assets", {}).get("map", {})
    return all(stored.get(field) == value for field, value in expected.items())


def _asset(
    file: AssetFile, title: str, media_type: str, role: str, fields: Document
) -> pystac.Asset:
    fields = {"file:size": file.size, "file:checksum": file.checksum, **fields}
    return pystac.Asset(file.href, title, media_type=media_type, roles=[role], extra_fields=fields)


def _description(publication: Publication) -> str:
    source = publication.entry.source
    details = source.record.details
    units = f" ({details['units']})" if details.get("units") else ""
    sentences = [f"Predicted {target_of(source)}{units}."]
    if not details.get("validation"):
        sentences.append("Its accuracy was not measured.")
    if publication.entry.period is UNKNOWN:
        sentences.append("Its time is unknown: the start and end are placeholders.")
    return " ".join(sentences)


def _facts(source: Map) -> Document:
    details = source.record.details
    validation = details.get("validation") or {}
    facts = {
        **{name: details.get(name) for name in ("target", "units", "method")},
        **{name: validation.get(name) for name in _PUBLIC_SCORES},
        "sources": details.get("sources") or None,
    }
    known = {f"soilcube:{name}": value for name, value in facts.items() if _is_known(value)}
    return {**known, FINGERPRINT_FIELD: source.record.fingerprint}


def _is_known(value: object) -> bool:
    return math.isfinite(value) if isinstance(value, float) else value is not None


def _projection(grid: Grid) -> Document:
    crs = pyproj.CRS(grid.crs)
    authority = crs.to_authority()
    # PROJ also offers the codes of near matches, whose datum may differ.
    if authority and crs.equals(pyproj.CRS.from_authority(*authority), ignore_axis_order=True):
        identity: Document = {"proj:code": ":".join(authority)}
    else:
        identity = {"proj:code": None, "proj:wkt2": crs.to_wkt()}
    return {
        **identity,
        "proj:shape": [grid.height, grid.width],
        "proj:transform": list(grid.transform)[:6],
    }


def _raster(publication: Publication) -> Document:
    source = publication.entry.source
    ground = ground_transform(source.grid)
    metres = (math.hypot(ground.a, ground.d) + math.hypot(ground.b, ground.e)) / 2
    return {
        "raster:sampling": "area",
        "raster:spatial_resolution": round(metres, 6),
        "bands": [_band(source, layer, publication.statistics[layer]) for layer in source.layers],
    }


def _band(source: Map, layer: str, statistics: Statistics) -> Document:
    pixels = source.grid.height * source.grid.width
    figures = {"count": statistics.count, "valid_percent": 100 * statistics.count / pixels}
    if statistics.count:
        figures |= {
            name: getattr(statistics, name) for name in ("minimum", "maximum", "mean", "stddev")
        }
    band = {
        "name": layer,
        "description": _LAYER_DESCRIPTIONS.get(layer),
        "data_type": "float32",
        "nodata": "nan",
        "unit": layer_unit(source, layer),
        "statistics": figures,
    }
    return {field: value for field, value in band.items() if value}
