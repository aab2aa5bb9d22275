"""Offline validation of a published catalog."""

import hashlib
import json
from pathlib import Path

import pystac
from pystac.utils import is_absolute_href
from pystac.validation import JsonSchemaSTACValidator


def validate_catalog(catalog_json, stac_schemas):
    """Check every document against its schemas, and every link and asset. Return the items."""
    validator = JsonSchemaSTACValidator(allow_list=[])
    for url, name in _load(stac_schemas / "index.json").items():
        validator.schema_cache[url] = _load(stac_schemas / name)
    _validate_tree(Path(catalog_json), validator)
    return list(pystac.Catalog.from_file(catalog_json).get_items(recursive=True))


def _validate_tree(path, validator):
    # The stored JSON is what counts: pystac mends some faults as it loads.
    document = _load(path)
    assert document["stac_version"] == "1.1.0"
    kind = pystac.STACObjectType(document["type"])
    validator.validate(document, kind, "1.1.0", document.get("stac_extensions", []), str(path))
    for asset in document.get("assets", {}).values():
        content = _follow(path, asset["href"]).read_bytes()
        assert asset["file:size"] == len(content)
        assert asset["file:checksum"] == "1220" + hashlib.sha256(content).hexdigest()
    for link in document["links"]:
        target = _follow(path, link["href"])
        if link["rel"] in ("child", "item"):
            _validate_tree(target, validator)


def _follow(path, href):
    assert not is_absolute_href(href), f"{path} has the absolute href {href}"
    target = path.parent / href
    assert target.is_file(), f"{path} links to {href}, which is missing"
    return target


def _load(path):
    return json.loads(path.read_text(encoding="utf-8"))
