import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS, Geod, Transformer

from soilcube import InputError
from soilcube.tiles.elevation import Terrain
from soilcube.tiles.grid import Grid
from soilcube.tiles.rasters import open_raster
from tests.scenes import PLACE, UTM, textbook_slope, write_raster

HILLS = np.random.default_rng(0).integers(1000, 1060, (40, 50)).astype(np.int16)
GRID = Grid(20, 24, PLACE, CRS(UTM).to_wkt())
DEGREES = Affine(1 / 3600, 0, -112.921, 0, -1 / 3600, 37.304)


@pytest.fixture
def dem(tmp_path):
    def write(*arguments, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.tif"
        return open_raster(write_raster(path, *arguments, **options))

    return write


def slope(tiles, grid=None, unit=None):
    terrain = Terrain.of(tiles, unit, grid)
    return terrain.read(terrain.grid.whole)[0]


def ramp(transform, crs):
    """Ground that rises 0.3 to the east and 0.4 to the north of `GRID`."""
    centres = transform @ tuple(np.meshgrid(np.arange(50) + 0.5, np.arange(40) + 0.5))
    x, y = Transformer.from_crs(crs, UTM, always_xy=True).transform(*centres)
    return 1000 + 0.3 * (x - PLACE.c) + 0.4 * (y - PLACE.f)


@pytest.mark.parametrize("grid", [None, GRID])
def test_tiles_give_what_the_whole_does(dem, grid):
    tiles = [
        dem(HILLS[top:bottom, left:right], DEGREES @ Affine.translation(left, top), "EPSG:4326")
        for top, bottom, left, right in [(17, 40, 0, 50), (0, 17, 0, 21), (0, 18, 20, 50)]
    ]
    whole = slope([dem(HILLS, DEGREES, "EPSG:4326")], grid)
    assert np.isfinite(whole[1:-1, 1:-1]).all()
    assert_allclose(slope(tiles, grid), whole, atol=1e-3)


def test_degrees_use_each_rows_ground_spacing(dem):
    found = slope([dem(HILLS, Affine(0.001, 0, 10, 0, -0.1, 62), "EPSG:4326")])
    latitude, zero, earth = 62 - 0.1 * (np.arange(40) + 0.5), np.zeros(40), Geod(ellps="WGS84")
    widths = earth.inv(zero, latitude, zero + 0.001, latitude)[2]
    heights = earth.inv(zero, latitude - 0.05, zero, latitude + 0.05)[2]
    assert_allclose(found, textbook_slope(HILLS, widths[:, None], heights[:, None]), rtol=1e-4)


def test_a_ramp_keeps_its_slope_across_unlike_dems(dem):
    fine = PLACE @ Affine.translation(-1.1, -1.1) @ Affine.scale(0.3)
    tiles = [dem(ramp(*place), *place) for place in [(fine, UTM), (DEGREES, "EPSG:4326")]]
    assert_allclose(slope(tiles, GRID), np.degrees(np.arctan(0.5)), atol=1e-3)
    alone = slope(tiles[:1], GRID)
    assert 0.1 < np.isfinite(alone).mean() < 0.5
    assert_allclose(alone[np.isfinite(alone)], np.degrees(np.arctan(0.5)), atol=1e-3)


def test_an_unmarked_void_is_no_pit(dem):
    heights = np.full((9, 9), 100, np.int16)
    heights[4, 4] = -9999
    expected = np.zeros((7, 7))
    expected[3, 3] = np.nan
    assert_array_equal(slope([dem(heights)])[1:-1, 1:-1], expected)


def test_feet_must_be_confirmed(dem):
    tile = dem(HILLS, Affine(30, 0, 1_640_000, 0, -30, 10_000_000), "EPSG:3567")
    with pytest.raises(InputError, match="--dem-unit feet"):
        slope([tile])
    assert_allclose(slope([tile], unit="feet"), textbook_slope(HILLS, 30, 30), atol=1e-3)
