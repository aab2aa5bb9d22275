"""The STAC collection and catalog that hold items."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from typing import Any

import pystac
from pystac.utils import str_to_datetime

from soilcube.catalogs.footprint import enclosing_bbox
from soilcube.catalogs.item import UNKNOWN_TIME_FIELD, VERSION_FIELD, Document
from soilcube.errors import InputError
from soilcube.provenance import FORMAT_VERSION

logger = logging.getLogger(__name__)

_NO_LICENSE = "other"


def check_license(license: str | None) -> None:
    if license is not None and not re.fullmatch(r"[\w.+-]+", license, re.ASCII):
        raise InputError(
            f"--license {license!r} is not an SPDX identifier. "
            f"Give one such as CC-BY-4.0, or {_NO_LICENSE!r}."
        )


def new_catalog() -> Document:
    catalog = pystac.Catalog(
        id="soilcube",
        description="Soil maps made with soilcube.",
        extra_fields={VERSION_FIELD: FORMAT_VERSION},
    )
    return {**catalog.to_dict(include_self_link=False, transform_hrefs=False), "links": []}


def new_collection(id: str) -> Document:
    """A collection that `updated_collection` completes with an extent."""
    description = f"Soil maps made with soilcube: {id}."
    return {**new_catalog(), "type": "Collection", "id": id, "description": description}


def updated_collection(
    collection: Document, items: Sequence[Document], license: str | None
) -> Document:
    """Fit the extent to all of the collection's items. Edits to other fields are kept."""
    before = collection.get("license", _NO_LICENSE)
    if license is not None and before not in (license, _NO_LICENSE):
        logger.warning(
            "The licence of every map in collection %r changes from %s to %s.",
            collection["id"],
            before,
            license,
        )
    extent = {
        "spatial": {"bbox": [enclosing_bbox(item["bbox"] for item in items)]},
        "temporal": {"interval": [_interval([item["properties"] for item in items])]},
    }
    return {**collection, "license": license or before, "extent": extent}


def _interval(properties: Sequence[Document]) -> list[Any]:
    if any(fields.get(UNKNOWN_TIME_FIELD) for fields in properties):
        return [None, None]
    times = [
        fields.get(end) or fields["datetime"]
        for fields in properties
        for end in ("start_datetime", "end_datetime")
    ]
    return [min(times, key=str_to_datetime), max(times, key=str_to_datetime)]
