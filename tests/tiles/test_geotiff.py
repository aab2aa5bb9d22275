import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
from affine import Affine
from numpy.testing import assert_array_equal
from pyproj import CRS
from rasterio.enums import ColorInterp

from soilcube.errors import InputError
from soilcube.tiles.band_metadata import Overrides
from soilcube.tiles.cube import Encoding
from soilcube.tiles.geotiff import open_geotiff
from tests.rasters import TRANSFORM, notes, random_values, read_all, write_geotiff

VALUES = random_values((3, 5, 7))
MASK = random_values()[0] > 40


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.tif"


def opened(path, **overrides):
    return open_geotiff(path, Overrides(**overrides))


def test_everything_carries_over(path):
    rotated = TRANSFORM @ Affine.rotation(20)
    write_geotiff(
        path,
        VALUES,
        [600, 500, 400],
        transform=rotated,
        scale=1e-4,
        offset=-0.1,
        nodata=-99,
        band_tags={"FWHM": [6, 5, 4], "bbl": [0]},
        tags={"START_TIME": "2022-07-24T10:45:26Z"},
    )
    cube = opened(path)
    assert_array_equal(read_all(cube), VALUES[::-1], strict=True)
    assert cube.encoding == Encoding(np.dtype("int16"), 1e-4, -0.1, -99)
    assert (cube.bands.fwhm.tolist(), cube.bands.good.tolist()) == ([4, 5, 6], [True, True, False])
    assert (cube.grid.transform, CRS(cube.grid.crs).to_epsg()) == (rotated, 32633)
    assert (cube.acquired, cube.assumed, cube.files) == ("2022-07-24T10:45:26Z", (), (path,))


@pytest.mark.parametrize(
    "options",
    [
        {"band_tags": {"WAVELENGTH": [0.454, 0.458, 0.4625], "Wavelength_Unit": ["um"] * 3}},
        {"tags": {"wavelength": "{454, 458, 462.5}", "wavelength units": "nm"}},
        {"tags": {"wavelengths": "[454, 458, 462.5]", "wavelength_units": "nm"}},
        {"tags": {"ns": "ENVI", "wavelength": "{454, 458, 462.5}", "wavelength_units": "nm"}},
        {"descriptions": ["454 nm", "band 2, 458nm", "band 3 (462,5 nm)"]},
        {"band_tags": {"CENTRAL_WAVELENGTH_UM": [0.454, 0.458, 0.4625]}},
    ],
)
def test_wavelengths_are_found(path, options):
    cube = opened(write_geotiff(path, VALUES, (), **options))
    assert (cube.bands.wavelength.tolist(), cube.assumed) == ([454, 458, 462.5], ())


@pytest.mark.parametrize(("descriptions", "expected"), [(None, 454), (["454.3 nm"], 454.3)])
def test_rounded_imagery_tags_are_the_last_resort(path, descriptions, expected):
    write_geotiff(path, VALUES[:1], (), descriptions=descriptions)
    with rasterio.open(path, "r+") as file:
        file.update_tags(1, ns="IMAGERY", CENTRAL_WAVELENGTH_UM="0.454")
    assert opened(path).bands.wavelength.tolist() == [expected]


def test_missing_wavelengths_can_be_given(path):
    write_geotiff(path, VALUES, (), descriptions=["Band 1", "Band 2", "Band 3"])
    with pytest.raises(InputError, match=r"x\.tif has no wavelengths"):
        opened(path)
    assert opened(path, wavelengths=(450, 550, 650)).bands.span() == "3 bands, 450-650 nm"


def test_the_time_of_writing_is_not_the_time_of_the_flight(path):
    cube = opened(write_geotiff(path, VALUES, tags={"TIFFTAG_DATETIME": "2024:01:02 03:04:05"}))
    assert (cube.acquired, cube.assumed) == (None, ())


def test_scales_that_differ_by_band_are_applied(path):
    cube = opened(write_geotiff(path, VALUES, scale=[1, 2, 4], nodata=VALUES[0, 0, 0]))
    expected = np.where(VALUES[0, 0, 0] == VALUES, np.nan, VALUES * [[[1]], [[2]], [[4]]])
    assert_array_equal(read_all(cube), expected.astype("float32"), strict=True)


@pytest.mark.parametrize(("nodata", "fill"), [(None, np.float32("nan")), (-9, np.int16(-9))])
def test_masked_pixels_are_nodata(path, nodata, fill):
    cube = opened(write_geotiff(path, VALUES, mask=MASK, nodata=nodata, scale=0.5))
    assert_array_equal(read_all(cube), np.where(MASK, VALUES, fill), strict=True)
    assert cube.encoding == Encoding(fill.dtype, 0.5, 0, nodata)


def test_an_alpha_band_is_a_mask_unless_it_has_a_wavelength(path):
    values = np.r_[VALUES, [MASK * 255]].astype("uint8")
    cube = opened(write_geotiff(path, values, [400, 500, 600]))
    assert_array_equal(read_all(cube), np.where(MASK, VALUES, np.nan))
    with rasterio.open(write_geotiff(path, values)) as file:
        assert file.colorinterp[-1] == ColorInterp.alpha
    assert_array_equal(read_all(opened(path)), values, strict=True)


def test_no_georeferencing_is_reported_without_a_warning(path, recwarn):
    write_geotiff(path, VALUES, transform=None, crs=None)
    recwarn.clear()
    cube = opened(path)
    assert_array_equal(read_all(cube), VALUES)
    assert (cube.grid.transform, cube.grid.crs, len(recwarn)) == (Affine.identity(), None, 0)


def test_a_missing_crs_can_be_given(path):
    assert "--source-crs" in notes(opened(write_geotiff(path, VALUES, crs=None)))
    assert CRS(opened(path, crs="EPSG:28992").grid.crs).to_epsg() == 28992


@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"compress": "deflate"}, {"endianness": "big"}, {"sparse_ok": True}], ids=str
)
def test_a_pickled_cube_is_read_from_many_threads(path, interleave, tiled, options):
    values = random_values((5, 40, 50))
    if "sparse_ok" in options:
        values[:, 16:32] = -9
    blocks = {"tiled": tiled, "blockxsize": 16, "blockysize": 16, "interleave": interleave}
    write_geotiff(path, values, [900, 800, 700, 600, 500], nodata=-9, **blocks, **options)
    cube = pickle.loads(pickle.dumps(opened(path)))
    windows, bands = cube.grid.tiles(13, 20), np.array([1, 4])
    with ThreadPoolExecutor(4) as pool:
        tiles = list(pool.map(lambda window: cube.read(window, bands), windows))
    for window, tile in zip(windows, tiles, strict=True):
        assert_array_equal(tile, values[::-1][bands, *window.slices])


@pytest.mark.parametrize("tags_last", [False, True])
@pytest.mark.parametrize("kept", [0, 300, 5000, -20])
def test_a_truncated_file_is_refused_when_opened(path, kept, tags_last):
    write_geotiff(path, random_values((3, 40, 40)), nodata=0)
    if tags_last:
        with rasterio.open(path, "r+") as file:
            file.update_tags(note="moves the tags behind the pixels")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"x\.tif cannot be read .* truncated"):
        opened(path)


@pytest.mark.parametrize("tiled", [False, True])
def test_a_file_cut_after_opening_is_refused_when_read(path, tiled):
    cube = opened(write_geotiff(path, random_values((3, 40, 40)), tiled=tiled))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated"):
        read_all(cube)


def test_corrupt_pixels_are_refused_when_read(path):
    write_geotiff(path, random_values((3, 40, 40)), compress="deflate")
    path.write_bytes(path.read_bytes()[:-2000] + bytes(2000))
    cube = opened(path)
    with pytest.raises(InputError, match="corrupt"):
        read_all(cube)


def test_complex_values_are_refused(path):
    with pytest.raises(InputError, match="complex64"):
        opened(write_geotiff(path, VALUES.astype("complex64")))


def test_a_real_enmap_tile(real_data):
    path = real_data / "cubes/enmap_potsdam/tiles/enmap_potsdam_tile_64_0.tif"
    cube = opened(path)
    with rasterio.open(path) as reference:
        centres = [float(reference.tags(band)["wavelength"]) for band in reference.indexes]
        assert_array_equal(read_all(cube), reference.read()[np.argsort(centres)], strict=True)
    assert cube.bands.wavelength.tolist() == sorted(centres)
    assert [len(run) for run in cube.bands.runs()] == [91, 29, 28, 61]
    assert cube.encoding == Encoding(np.dtype("float32"), 1e-4, 0, -32768)
    assert cube.acquired == "2022-07-24T10:45:26Z"
