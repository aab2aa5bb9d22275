"""Small rasters and Landsat scenes for tests, and the textbook forms of their layers."""

import numpy as np
import rasterio
from affine import Affine
from scipy.ndimage import correlate

UTM = "EPSG:32612"
PLACE = Affine(30, 0, 330_000, 0, -30, 4_130_000)
CLEAR = 21824


def write_raster(path, values, transform=PLACE, crs=UTM, nodata=None, **attributes):
    values = values.reshape(-1, *values.shape[-2:])
    path.unlink(missing_ok=True)  # In replacing a band, GDAL would delete its MTL as well.
    count, height, width = values.shape
    shape = {"count": count, "height": height, "width": width, "dtype": values.dtype}
    with rasterio.open(
        path, "w", "GTiff", **shape, transform=transform, crs=crs, nodata=nodata
    ) as f:
        f.write(values)
        for name, value in attributes.items():
            setattr(f, name, value)
    return path


def mtl_text(groups):
    lines = ["GROUP = LANDSAT_METADATA_FILE"]
    for group, fields in groups.items():
        pairs = (f'    {key} = "{value}"' for key, value in fields.items())
        lines += [f"  GROUP = {group}", *pairs, f"  END_GROUP = {group}"]
    return "\n".join([*lines, "END_GROUP = LANDSAT_METADATA_FILE", "END"])


def random_bands(shape=(20, 24)):
    """Stored values of vegetated land, by band number."""
    rng = np.random.default_rng(0)
    lows = {2: 8000, 4: 8500, 5: 16_000, 6: 12_000, 7: 10_000, 10: 27_000}
    return {band: rng.integers(low, low + 2000, shape, np.uint16) for band, low in lows.items()}


def write_scene(folder, bands, quality=None, **changes):
    """A Collection 2 Level-1 scene, with the sun at 30 degrees. A change of None drops a field."""
    folder.mkdir()
    fields = {
        "LANDSAT_PRODUCT_ID": "LC08",
        "SPACECRAFT_ID": "LANDSAT_8",
        "COLLECTION_NUMBER": "02",
        "DATE_ACQUIRED": "2021-06-01",
        "SCENE_CENTER_TIME": "18:02:03.4567890Z",
        "SUN_ELEVATION": 30,
        "RADIANCE_MULT_BAND_10": 0.0003342,
        "RADIANCE_ADD_BAND_10": 0.1,
        "K1_CONSTANT_BAND_10": 774.8853,
        "K2_CONSTANT_BAND_10": 1321.0789,
        "FILE_NAME_QUALITY_L1_PIXEL": "LC08_QA.TIF",
        "FILE_NAME_BAND_QUALITY": "LC08_QA.TIF",
    }
    for band in (2, 4, 5, 6, 7, 10):
        fields[f"FILE_NAME_BAND_{band}"] = f"LC08_B{band}.TIF"
        fields |= {f"REFLECTANCE_MULT_BAND_{band}": 2e-5, f"REFLECTANCE_ADD_BAND_{band}": -0.1}
    stated = {key: value for key, value in (fields | changes).items() if value is not None}
    (folder / "LC08_MTL.txt").write_text(mtl_text({"PRODUCT_CONTENTS": stated}))
    for band, values in bands.items():
        write_raster(folder / f"LC08_B{band}.TIF", values)
    if quality is not None:
        write_raster(folder / "LC08_QA.TIF", quality.astype(np.uint16))
    return folder


def textbook_layers(blue, red, nir, swir1, swir2):
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "rvi": nir / red,
            "ndvi": (nir - red) / (nir + red),
            "evi": 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1),
            "ndwi_swir1": (nir - swir1) / (nir + swir1),
            "ndwi_swir2": (nir - swir2) / (nir + swir2),
            "albedo": np.tensordot(
                [0.356, 0.130, 0.373, 0.085, 0.072], [blue, red, nir, swir1, swir2], 1
            )
            - 0.0018,
        }


def textbook_slope(elevation, width, height):
    """Horn's, in degrees, with NaN at the border."""
    weights = np.outer([1, 2, 1], [-1, 0, 1]) / 8
    p, q = (
        correlate(elevation.astype(float), each, mode="constant", cval=np.nan)
        for each in (weights, weights.T)
    )
    return np.degrees(np.arctan(np.hypot(p / width, q / height)))
