"""Small ENVI and GeoTIFF files for tests. Values are always given as (band, row, column)."""

import numpy as np
import rasterio
from affine import Affine

CRS = "EPSG:32633"
TRANSFORM = Affine(2.0, 0.0, 400_000.0, 0.0, -2.0, 5_800_000.0)
MAP_INFO = "{UTM, 1, 1, 400000, 5800000, 2, 2, 33, North, WGS-84, units=Meters}"

ENVI_TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}
_AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}


def random_values(shape=(6, 5, 7), dtype="int16", seed=0):
    """Whole numbers from 1 to 119, which every data type holds."""
    return np.random.default_rng(seed).integers(1, 120, shape).astype(dtype)


def write_envi(path, values, wavelengths=None, *, interleave="bil", offset=0, **fields):
    """Write the binary at `path` and a header beside it, and return the header's path.

    The grid is `TRANSFORM` in `CRS`, and wavelengths default to 400, 410, ... nm. The byte order is
    that of `values`. `fields` add to the header or replace its entries, with `_` for a space, as in
    `data_ignore_value=-9999`; None leaves one out, as in `map_info=None` or `wavelength=None`.
    """
    bands, lines, samples = values.shape
    entries = {
        "samples": samples,
        "lines": lines,
        "bands": bands,
        "header_offset": offset,
        "file_type": "ENVI Standard",
        "data_type": ENVI_TYPES[values.dtype.str[1:]],
        "interleave": interleave,
        "byte_order": int(values.dtype.str[0] == ">"),
        "map_info": MAP_INFO,
        "wavelength_units": "Nanometers",
        "wavelength": _or_default(wavelengths, bands),
        **fields,
    }
    text = "".join(
        f"{key.replace('_', ' ')} = {_header_text(value)}\n"
        for key, value in entries.items()
        if value is not None
    )
    path.write_bytes(b"\xff" * offset + values.transpose(_AXES[interleave]).tobytes())
    header = path.with_suffix(".hdr")
    header.write_text("ENVI\n" + text, encoding="utf-8")
    return header


def write_geotiff(
    path,
    values,
    wavelengths=None,
    *,
    transform=TRANSFORM,
    crs=CRS,
    scale=1.0,
    offset=0.0,
    tags=None,
    band_tags=None,
    descriptions=None,
    mask=None,
    **profile,
):
    """Write a GeoTIFF, and return its path.

    Wavelengths default to 400, 410, ... nm; `()` leaves them out. `band_tags` maps a key to a value
    for each band. `mask` is True where there is data. `profile` goes to rasterio, as in `nodata=0`.
    """
    count, height, width = values.shape
    per_band = {}
    if len(centres := _or_default(wavelengths, count)):
        per_band = {"wavelength": centres, "wavelength_units": ["Nanometers"] * count}
    size = {"count": count, "height": height, "width": width, "dtype": values.dtype}
    with rasterio.open(path, "w", "GTiff", crs=crs, transform=transform, **size, **profile) as file:
        file.update_tags(**(tags or {}))
        for key, entries in (per_band | (band_tags or {})).items():
            for band, entry in enumerate(entries, 1):
                file.update_tags(band, **{key: entry})
        file.scales = np.broadcast_to(scale, count).tolist()
        file.offsets = np.broadcast_to(offset, count).tolist()
        if descriptions is not None:
            file.descriptions = descriptions
        file.write(values)
        if mask is not None:
            file.write_mask(mask)
    return path


def _or_default(wavelengths, count):
    return 400.0 + 10 * np.arange(count) if wavelengths is None else wavelengths


def _header_text(value):
    return "{" + ", ".join(map(str, value)) + "}" if np.ndim(value) else str(value)


def read_all(cube):
    """Every stored value of an open cube."""
    return cube.read(cube.grid.whole, np.arange(len(cube.bands)))


def notes(cube):
    """What an open cube assumed, as one string to search."""
    return " ".join(cube.assumed)
