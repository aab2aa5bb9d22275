"""What the simulated cases share: smooth random fields, and rasters of them."""

from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

TRUTH = "true_map.tif"
"""The target's true value; and in a second band, if there is one, the cover of plants."""


def smooth_field(
    generator: np.random.Generator, shape: tuple[int, int], length: float
) -> NDArray[np.float64]:
    """Standardised noise that is alike over about `length` pixels."""
    smooth = gaussian_filter(generator.standard_normal(shape), length, mode="wrap")
    return np.asarray((smooth - smooth.mean()) / smooth.std())


def write_raster(path: Path, values: NDArray[Any], transform: Affine, crs: str) -> None:
    layers = values.reshape(-1, *values.shape[-2:])
    size = dict(zip(("count", "height", "width"), layers.shape, strict=True))
    nodata = np.nan if values.dtype.kind == "f" else None
    with rasterio.open(
        path, "w", "GTiff", **size, dtype=values.dtype, crs=crs, transform=transform, nodata=nodata
    ) as file:
        file.write(layers)
