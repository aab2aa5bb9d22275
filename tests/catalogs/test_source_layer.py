from dataclasses import replace

import numpy as np
import rasterio
from numpy.testing import assert_array_equal
from rio_cogeo import cog_validate

from soilcube.catalogs.cog import write_cog
from tests.catalogs.maps import make_map, ramp


def test_overviews_hold_real_source_numbers(tmp_path):
    plain = make_map(ramp(37, 2051), sources=[f"line{n}" for n in range(1, 10)])
    numbers = np.random.default_rng(0).choice([1, 9], (37, 2051), p=[0.05, 0.95])
    numbers = np.where(np.isnan(plain.values[0]), np.nan, numbers).astype("f4")
    values = np.concatenate([plain.values, numbers[None]])
    write_cog(replace(plain, layers=(*plain.layers, "source"), values=values), tmp_path / "map.tif")
    assert cog_validate(tmp_path / "map.tif", quiet=True)[0]
    for level, side in enumerate((2, 4, 8)):
        padded = np.pad(numbers, [(0, -n % side) for n in numbers.shape], constant_values=np.nan)
        blocks = padded.reshape(-1, side, padded.shape[1] // side, side)
        with rasterio.open(tmp_path / "map.tif", overview_level=level) as overview:
            assert_array_equal(overview.read(5), np.fmin.reduce(blocks, axis=(1, 3)))
