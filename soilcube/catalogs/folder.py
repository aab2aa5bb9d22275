"""Publishing to a folder, as a self-contained STAC catalog."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pystac import MediaType
from pystac.utils import is_absolute_href

from soilcube.catalogs.cog import CogMap, stored_record, write_cog
from soilcube.catalogs.collection import (
    check_license,
    new_catalog,
    new_collection,
    updated_collection,
)
from soilcube.catalogs.item import (
    FINGERPRINT_FIELD,
    VERSION_FIELD,
    AssetFile,
    Document,
    describes,
    map_item,
)
from soilcube.catalogs.publication import Entry, Publication, plan_entries, prepare
from soilcube.catalogs.thumbnail import is_thumbnail
from soilcube.errors import InputError
from soilcube.provenance import FORMAT_VERSION, Record, digest_of, replacing, write_json
from soilcube.tiles.maps import Map
from soilcube.tiles.paths import copy_file

logger = logging.getLogger(__name__)

_CATALOG = "catalog.json"
_COLLECTION = "collection.json"


def publish_to_folder(
    maps: Sequence[Map],
    folder: Path,
    *,
    collection: str | None = None,
    when: str | None = None,
    license: str | None = None,
    overwrite: bool = False,
    threads: int = 1,
) -> Path:
    """Add maps to the catalog in `folder`, and return the path of its catalog.json.

    Every check comes before the first write, and a file is written before any link to it.
    """
    check_license(license)
    entries = plan_entries(maps, collection, when)
    try:
        for entry in entries:
            _check_place(entry, folder, overwrite)
        publications = [prepare(entry) for entry in entries]
        for publication in publications:
            _write_item(publication, folder, threads)
        collections = sorted({entry.collection for entry in entries})
        for id in collections:
            item_ids = [entry.id for entry in entries if entry.collection == id]
            _write_collection(folder / id, item_ids, license)
        _write_catalog(folder, collections)
    except PermissionError as error:
        raise InputError(
            f"Publishing to {folder} needs access to {error.filename}, which is denied. "
            "Change its permissions, or choose another folder with --to."
        ) from error
    return folder / _CATALOG


@dataclass(frozen=True)
class _ItemFiles:
    item: Path
    cog: Path
    thumbnail: Path

    @classmethod
    def of(cls, entry: Entry, folder: Path) -> _ItemFiles:
        home = folder / entry.collection / entry.id
        return cls(*(home / f"{entry.id}.{suffix}" for suffix in ("json", "tif", "png")))


def _check_place(entry: Entry, folder: Path, overwrite: bool) -> None:
    files = _ItemFiles.of(entry, folder)
    for parent in files.item.parents:
        if _is_taken(parent) and not parent.is_dir():
            raise InputError(
                f"{parent} is not a folder, and the catalog needs one there. "
                "Move it away, or choose another folder with --to."
            )
    _check_ours(folder / _CATALOG, lambda path: _read(path, "Catalog"))
    _check_ours(folder / entry.collection / _COLLECTION, lambda path: _read(path, "Collection"))
    _check_ours(files.item, lambda path: _read(path, "Feature"))
    _check_ours(files.cog, stored_record)
    _check_ours(files.thumbnail, is_thumbnail)

    # After an interruption the COG may be there alone, or be newer than its item.
    item, record = _read(files.item, "Feature"), stored_record(files.cog)
    fingerprints = {entry.source.record.fingerprint}
    if item:
        fingerprints.add(item.get("properties", {}).get(FINGERPRINT_FIELD))
    if record:
        fingerprints.add(record.fingerprint)
    if len(fingerprints) > 1 and not overwrite:
        raise InputError(
            f"{files.item.parent} already holds item {entry.id!r}, made from other inputs or "
            f"parameters than {entry.source.name}. Give --overwrite to replace it, "
            "or rename the map to keep both."
        )


def _check_ours(path: Path, recognise: Callable[[Path], object]) -> None:
    if _is_taken(path) and not (path.is_file() and recognise(path)):
        raise InputError(
            f"{path} is in the way: soilcube did not write it, or it is damaged, so it will not "
            "be replaced. Move it away, or choose another folder with --to."
        )


def _is_taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _write_item(publication: Publication, folder: Path, threads: int) -> None:
    files = _ItemFiles.of(publication.entry, folder)
    cog = _place_cog(publication, files, threads)
    if not files.thumbnail.exists() or files.thumbnail.read_bytes() != publication.thumbnail:
        with replacing(files.thumbnail) as scratch:
            scratch.write_bytes(publication.thumbnail)
    item = map_item(publication, cog, _asset_file(files.thumbnail))
    item["links"] = [
        _link("root", f"../../{_CATALOG}"),
        _link("parent", f"../{_COLLECTION}"),
        _link("collection", f"../{_COLLECTION}"),
    ]
    _write(files.item, item)


def _place_cog(publication: Publication, files: _ItemFiles, threads: int) -> AssetFile:
    """Write the COG, unless it is there already."""
    source = publication.entry.source
    item = _read(files.item, "Feature")
    if item and _same_record(stored_record(files.cog), source.record):
        published = _asset_file(files.cog)
        if describes(item, publication, published):
            return published
    if isinstance(source, CogMap):
        with replacing(files.cog) as scratch:
            copy_file(source.path, scratch)
    else:
        write_cog(source, files.cog, threads)
    return _asset_file(files.cog)


def _same_record(stored: Record | None, record: Record) -> bool:
    return stored is not None and digest_of(stored.to_json()) == digest_of(record.to_json())


def _asset_file(path: Path) -> AssetFile:
    return AssetFile.of(path, f"./{path.name}")


def _write_collection(home: Path, item_ids: Sequence[str], license: str | None) -> None:
    path = home / _COLLECTION
    collection = _read(path, "Collection") or new_collection(home.name)
    links = _merged_links(
        collection,
        home,
        [_link("root", f"../{_CATALOG}"), _link("parent", f"../{_CATALOG}")],
        [_link("item", f"./{id}/{id}.json", MediaType.GEOJSON) for id in item_ids],
    )
    items = []
    for href in (link["href"] for link in links if link["rel"] == "item"):
        if item := _read(home / href, "Feature"):
            items.append(item)
        else:
            logger.warning("The extent in %s leaves out %s: it is damaged or foreign.", path, href)
    _write(path, {**updated_collection(collection, items, license), "links": links})


def _write_catalog(folder: Path, collections: Sequence[str]) -> None:
    catalog = _read(folder / _CATALOG, "Catalog") or new_catalog()
    children = [_link("child", f"./{id}/{_COLLECTION}") for id in collections]
    links = _merged_links(catalog, folder, [_link("root", f"./{_CATALOG}")], children)
    _write(folder / _CATALOG, {**catalog, "links": links})


def _merged_links(
    document: Document, home: Path, upward: list[Document], downward: list[Document]
) -> list[Document]:
    """The document's links and the new ones, less those to items or collections since deleted."""
    links: dict[tuple[str, str], Document] = {}
    for link in [*upward, *document.get("links", []), *downward]:
        rel, href = link["rel"], link["href"]
        if rel in ("item", "child") and not is_absolute_href(href) and not (home / href).exists():
            logger.warning("%s is gone, so the link to it is dropped.", home / href)
        else:
            links.setdefault((rel, href), link)
    return list(links.values())


def _link(rel: str, href: str, media_type: str = MediaType.JSON) -> Document:
    return {"rel": rel, "href": href, "type": media_type}


def _read(path: Path, stac_type: str) -> Document | None:
    """The document at `path`, if soilcube wrote one of this type there."""
    try:
        document: Document = json.loads(path.read_bytes())
        is_newer = document[VERSION_FIELD] > FORMAT_VERSION
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    if is_newer:
        raise InputError(
            f"{path} has format version {document[VERSION_FIELD]}, and this soilcube reads up to "
            f"version {FORMAT_VERSION}. Upgrade soilcube."
        )
    return document if document.get("type") == stac_type else None


def _write(path: Path, document: Document) -> None:
    """Leave an unchanged file alone, so that tools that copy the folder skip it."""
    stored = _read(path, document["type"])
    if digest_of(stored) != digest_of(document):
        write_json(path, document)
