"""The documents and coordinate arrays of a store, as zarr-python writes them."""

import json
import warnings
from typing import Any

from soilcube.tiles.chunks import COMPRESSION
from soilcube.tiles.layout import BANDS_IN_A_CHUNK, Layout

ROOT = "zarr.json"


def metadata_files(
    layout: Layout, details: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The root document, consolidated, and every other file of a store that has no tiles yet."""
    import zarr
    from zarr.codecs import BloscCodec, Crc32cCodec

    files: dict[str, Any] = {}
    store = zarr.storage.MemoryStore(files)
    group = zarr.create_group(store)
    coordinates = layout.coordinates()
    conventions = _conventions(layout, coordinates["spatial_ref"].attrs.get("crs_wkt"))
    for name, (dims, values, attrs) in coordinates.items():
        # A stated fill would make xarray read an equal coordinate as missing, so there is none.
        array = group.create_array(
            name, shape=values.shape, dtype=values.dtype, dimension_names=dims, attributes=attrs
        )
        array[...] = values
    for layer in layout.layers:
        own = layout.of(layer)
        chunking: dict[str, Any] = {"chunks": own.tile_shape}
        codecs: list[Any] = [BloscCodec(**COMPRESSION, shuffle="bitshuffle")]
        if own.bands:
            codecs.append(Crc32cCodec())  # GDAL, which must read maps, lacks this codec.
            depth = len(own.bands) + -len(own.bands) % BANDS_IN_A_CHUNK
            chunking = {
                "chunks": (BANDS_IN_A_CHUNK, *own.tile_shape),
                "shards": (depth, *own.tile_shape),
            }
        group.create_array(
            layer,
            shape=own.shape(),
            dtype=own.encoding.dtype,
            fill_value=own.encoding.dtype.type(own.fill),
            compressors=codecs,
            dimension_names=own.dims,
            attributes=own.layer_attrs(layer, details, for_zarr=True) | conventions,
            **chunking,
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(store)
    contents = {key: buffer.to_bytes() for key, buffer in files.items()}
    return json.loads(contents.pop(ROOT)), contents


def _conventions(layout: Layout, wkt: str | None) -> dict[str, Any]:
    """Georeferencing under Zarr's `proj:` and `spatial:` conventions, which stand beside CF's."""
    attrs: dict[str, Any] = {
        "spatial:dimensions": ["y", "x"],
        "spatial:transform": list(layout.grid.transform)[:6],
        "zarr_conventions": [{"name": "spatial:", "uuid": "689b58e2-cf7b-45e0-9fff-9cfc0883d6b4"}],
    }
    if wkt:
        attrs["proj:wkt2"] = wkt
        attrs["zarr_conventions"] += [
            {"name": "proj:", "uuid": "f17cb550-5864-4468-aeb7-f3180cfb622f"}
        ]
    return attrs
