import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose

from soilcube.tiles.averaging import averaged
from tests.cubes import arranged, block_means, physical, source
from tests.rasters import TRANSFORM, random_values, read_all


@pytest.mark.parametrize("side", [2, 3, 7, 300])
def test_means_match_numpy_in_any_window(side):
    values = random_values((3, 270, 310))
    values[np.random.default_rng(0).random(values.shape) < 0.2] = -9
    values[:, :20, :20] = -9
    fine = source(values, nodata=-9, scale=0.01, offset=0.1)
    cube = averaged(fine, side)
    whole = read_all(cube)
    assert_allclose(whole, block_means(physical(fine), side), rtol=1e-6)
    assert cube.grid.transform == TRANSFORM @ Affine.scale(side)
    for window in cube.grid.tiles(37, 50):
        assert cube.read(window, np.arange(3)).tobytes() == whole[:, *window.slices].tobytes()


@pytest.mark.parametrize("bands", [[0, 1, 2, 3], [1], [0]])
def test_undeclared_fill_takes_no_part_whichever_bands_are_read(bands):
    values = random_values((4, 4, 6))
    values[1:, :, :3] = 0
    cube = averaged(source(values, bands=arranged([400, 410, 420, 430], [0, 1, 1, 1])), 2)
    expected = block_means(np.where(values[1] == 0, np.nan, values), 2)
    assert_allclose(cube.read(cube.grid.whole, np.array(bands)), expected[bands], rtol=1e-6)
