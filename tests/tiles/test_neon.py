import pickle
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS

from soilcube.errors import InputError
from soilcube.tiles.band_metadata import Overrides
from soilcube.tiles.sources import expand, open_cube
from tests.neon import MAP_INFO, write_neon
from tests.rasters import TRANSFORM, random_values

WAVELENGTHS = 1300.0 + 20 * np.arange(10)
VALUES = random_values((10, 13, 21))


def opened(path, **overrides):
    return open_cube(path, Overrides(**overrides))


def test_metadata(tmp_path):
    stated = {"Band_Window_1_Nanometers": [1315, 1345], "Acquisition_Time": "2019-06-25T17:01:02Z"}
    write_neon(tmp_path / "a.h5", VALUES, WAVELENGTHS, **stated)
    cube = opened(*expand(tmp_path), bad_bands=((1470, 1490),))
    assert (cube.encoding.scale, cube.encoding.nodata) == (1e-4, -9999)
    assert_array_equal(cube.bands.wavelength[~cube.bands.good], [1320, 1340, 1480])
    assert_array_equal(cube.bands.fwhm, 5.5)
    assert (cube.grid.transform, CRS(cube.grid.crs).to_epsg()) == (TRANSFORM, 32633)
    assert (cube.acquired, cube.assumed) == ("2019-06-25T17:01:02Z", ())


def test_what_is_not_stated_is_assumed_aloud(tmp_path):
    path = tmp_path / "NEON_D02_SERC_DP1_20160807_160559_reflectance.h5"
    cube = opened(write_neon(path, VALUES, WAVELENGTHS, place=MAP_INFO[:-1] + b"30", epsg=b"0"))
    assert_array_equal(cube.bands.wavelength[cube.bands.good], [1300, 1320, 1460, 1480])
    assert cube.grid.transform.almost_equals(TRANSFORM @ Affine.rotation(-30))
    assert (cube.acquired, CRS(cube.grid.crs).to_epsg()) == ("2016-08-07T16:05:59Z", 32633)
    assert len(cube.assumed) == 4


@pytest.mark.parametrize("chunks", [(8, 8, 4), None])
def test_windows_from_threads_after_pickling(tmp_path, chunks):
    path = write_neon(tmp_path / "a.h5", VALUES.astype(">i2"), WAVELENGTHS[::-1], chunks=chunks)
    cube, bands = pickle.loads(pickle.dumps(opened(path))), np.array([0, 2, 3, 9])
    windows = cube.grid.tiles(5, 6)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda window: cube.read(window, bands), windows))
    for window, values in zip(windows, found, strict=True):
        assert_array_equal(values, VALUES[::-1][bands][:, *window.slices], strict=True)


def test_other_and_damaged_files_are_refused(tmp_path):
    path = write_neon(tmp_path / "a.h5", VALUES, WAVELENGTHS)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"a\.h5 cannot be read as HDF5"):
        opened(path)
    with h5py.File(path, "w") as file:
        file["radiance"] = VALUES
    with pytest.raises(InputError, match=r"not NEON reflectance.*radiance"):
        opened(path)


def test_a_real_file(real_data):
    path = real_data / "cubes/neon_h5/ex.h5"
    cube = opened(path)
    with h5py.File(path) as file:
        group = file["SJER/Reflectance"]
        assert_allclose(cube.bands.wavelength, group["Metadata/Spectral_Data/Wavelength"])
        expected = group["Reflectance_Data"][()].transpose(2, 0, 1)
    assert_array_equal(cube.read(cube.grid.whole, np.arange(426)), expected)
    assert cube.grid.transform == Affine(1, 0, 257000, 0, -1, 4112000)
    assert (cube.encoding.scale, CRS(cube.grid.crs).to_epsg()) == (1e-4, 32611)
