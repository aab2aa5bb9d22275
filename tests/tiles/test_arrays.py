import numpy as np
import pytest
import rioxarray
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.windows import Window

import soilcube
from soilcube.errors import InputError
from soilcube.tiles.arrays import array_cube
from tests.rasters import TRANSFORM, random_values, read_all, write_geotiff

VALUES = random_values((12, 8, 10))
ROTATED = TRANSFORM @ Affine.rotation(30)
SELECTIONS = {
    "whole": (lambda data: data, Affine.identity()),
    "cut": (lambda data: data.isel(y=slice(2, 6), x=slice(3, 9)), Affine.translation(3, 2)),
    "window": (lambda data: data.rio.isel_window(Window(3, 2, 6, 4)), Affine.translation(3, 2)),
    "pixel": (lambda data: data.isel(y=[5], x=[4]), Affine.translation(4, 5)),
    "thinned": (lambda data: data.isel(x=slice(1, None, 3)), Affine(3, 0, 0, 0, 1, 0)),
    "coarse": (lambda data: data.coarsen(y=2, x=2).mean(), Affine.scale(2)),
    "flipped": (lambda data: data.isel(y=slice(None, None, -1)), Affine(1, 0, 0, 0, -1, 8)),
    "transposed": (lambda data: data.transpose("x", "wavelength", "y"), Affine.identity()),
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrays")
    return {
        transform: write_geotiff(folder / name, VALUES, transform=transform)
        for name, transform in (("upright.tif", TRANSFORM), ("rotated.tif", ROTATED))
    }


@pytest.fixture(scope="module")
def stores(sources):
    return {
        transform: xr.load_dataset(
            soilcube.ingest(source, source.with_suffix(".zarr")), engine="zarr", decode_coords="all"
        )
        for transform, source in sources.items()
    }


@pytest.mark.parametrize("transform", [TRANSFORM, ROTATED], ids=["upright", "rotated"])
@pytest.mark.filterwarnings("ignore:Transform that is non-rectilinear")
@pytest.mark.parametrize("selection", SELECTIONS)
def test_a_selection_keeps_its_place(stores, transform, selection):
    select, change = SELECTIONS[selection]
    data = select(stores[transform])
    cube = array_cube(data)
    assert cube.grid.transform == transform @ change
    assert_array_equal(read_all(cube), data.cube.transpose("wavelength", "y", "x"))


@pytest.mark.parametrize("transform", [TRANSFORM, ROTATED], ids=["upright", "rotated"])
def test_a_cut_of_what_rioxarray_opened_keeps_its_place(sources, transform):
    with rioxarray.open_rasterio(sources[transform]) as data:
        cube = array_cube(data.assign_coords(wavelength=390 + 10 * data.band)[:, 2:, 3:])
        assert_allclose(cube.grid.transform, transform @ Affine.translation(3, 2), rtol=1e-15)
        assert_array_equal(read_all(cube), VALUES[:, 2:, 3:])


def test_bands_left_out_make_a_gap_in_any_order(stores):
    cube = array_cube(stores[TRANSFORM].isel(wavelength=[11, 10, 9, 8, 3, 2, 1, 0]))
    assert [cube.bands.wavelength[run].tolist() for run in cube.bands.runs()] == [
        [400, 410, 420, 430],
        [480, 490, 500, 510],
    ]
    assert_array_equal(read_all(cube), VALUES[[0, 1, 2, 3, 8, 9, 10, 11]])


def test_a_variable_on_its_own_knows_its_preprocessing(sources):
    data = soilcube.transform(sources[TRANSFORM], preprocess="derivative")
    assert array_cube(data.cube).preprocess == "derivative"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.isel(x=[0, 1, 5]), "not evenly spaced along x"),
        (lambda data: data.sel(y=slice(0, 1e7)), "is empty.*north to south"),
        (lambda data: data.assign_coords(wavelength=data.wavelength / 1000), "0.4.*nanometres"),
        (lambda data: data.rename(x="lon"), "Rename"),
        (lambda data: data.isel(wavelength=0), "is not a cube"),
        (lambda data: data.cube > 5, "bool values"),
        (lambda data: np.asarray(data.cube), "not ndarray"),
    ],
)
def test_what_is_no_cube_is_refused(stores, change, message):
    with pytest.raises(InputError, match=message):
        array_cube(change(stores[TRANSFORM]))
