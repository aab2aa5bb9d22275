import math
import pickle
from dataclasses import replace

import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from rio_cogeo.cogeo import cog_validate

from soilcube import provenance
from soilcube.catalogs.cog import open_cog, stored_record, write_cog
from soilcube.errors import InputError
from soilcube.tiles.grid import Window
from tests.catalogs.maps import NORTH_UP, ROTATED, ArrayMap, make_map

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    prediction = rng.integers(10, 20, (520, 1100)).astype(float)
    prediction[rng.random(prediction.shape) < 0.4] = np.nan
    return make_map(prediction, transform=ROTATED, applicable=rng.integers(0, 2, prediction.shape))


@pytest.fixture(scope="module")
def large_cog(large, tmp_path_factory):
    path = tmp_path_factory.mktemp("cog") / "large.tif"
    write_cog(large, path)
    return path


def test_is_a_valid_cog_with_named_bands(large_cog):
    assert cog_validate(large_cog, strict=True, quiet=True) == (True, [], [])
    assert list(large_cog.parent.iterdir()) == [large_cog]
    with rasterio.open(large_cog) as dataset:
        assert dataset.descriptions == ("prediction", "lower", "upper", "applicable")
        assert dataset.units == ("mg/kg", "mg/kg", "mg/kg", None)
        assert set(dataset.dtypes) == {"float32"}
        assert math.isnan(dataset.nodata)
        assert dataset.overviews(1) == [2, 4]


def test_reads_back_exactly(large, large_cog):
    stored = pickle.loads(pickle.dumps(open_cog(large_cog)))
    assert (stored.name, stored.layers, stored.record) == ("large.tif", large.layers, large.record)
    assert pyproj.CRS(stored.grid.crs).to_epsg() == 32633
    for window in (large.grid.whole, Window(500, 1000, 20, 50)):
        np.testing.assert_array_equal(stored.read(window), large.read(window), strict=True)


def test_rotated_corners_lie_where_trigonometry_puts_them(large_cog):
    cos, sin = math.cos(math.radians(30)), math.sin(math.radians(30))
    with rasterio.open(large_cog) as dataset:
        for row, column in [(0, 0), (0, 1100), (520, 0), (520, 1100)]:
            east = 360_000 + 10 * (column * cos - row * sin)
            north = 5_810_000 - 10 * (column * sin + row * cos)
            assert dataset.xy(row, column, offset="ul") == pytest.approx((east, north), abs=1e-6)


def test_overviews_ignore_nodata_and_keep_flags_whole(large, large_cog):
    squares = np.ma.masked_invalid(large.values).reshape(4, 260, 2, 550, 2)
    means = squares.mean(axis=(2, 4)).filled(np.nan)
    with rasterio.open(large_cog, overview_level=0) as overview:
        np.testing.assert_allclose(overview.read(1), means[0], rtol=1e-6)
        majority = np.where(np.isnan(means[3]), np.nan, means[3] > 0.5)
        np.testing.assert_array_equal(overview.read(4), majority)
    with rasterio.open(large_cog, overview_level=1) as overview:
        np.testing.assert_array_equal(np.unique(overview.read(4, masked=True).compressed()), [0, 1])


def test_bytes_depend_on_neither_threads_nor_the_sign_of_nan(large, large_cog, tmp_path):
    same = replace(large, values=np.where(np.isnan(large.values), -large.values, large.values))
    write_cog(same, tmp_path / "again.tif", threads=2)
    assert (tmp_path / "again.tif").read_bytes() == large_cog.read_bytes()


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        (Affine.identity(), None),
        (Affine.scale(1, -1), None),
        (NORTH_UP @ Affine.scale(1, -1), "EPSG:32633"),
        (NORTH_UP @ Affine.rotation(90), "EPSG:32633"),
        (NORTH_UP @ Affine.rotation(180), "EPSG:32633"),
        (Affine(1 / 3600, -0.0, 13.1, -0.0, -1 / 3600, 52.4), "EPSG:4326"),
    ],
)
def test_any_grid_survives(transform, crs, tmp_path):
    write_cog(make_map(transform=transform, crs=crs), tmp_path / "map.tif")
    grid = open_cog(tmp_path / "map.tif").grid
    assert grid.transform == transform
    assert (grid.crs is None) == (crs is None)


def test_blocks_of_one_value_keep_their_checksums(tmp_path):
    source = make_map(np.repeat([[np.nan, -0.0, 0.0, np.inf]], 512, axis=1), interval=0)
    write_cog(source, tmp_path / "map.tif")
    stored = open_cog(tmp_path / "map.tif")
    np.testing.assert_array_equal(stored.read(stored.grid.whole), source.values)


def test_any_text_survives(tmp_path):
    source = make_map(target='<Cu> &amp; "铜"\n', units="µg/g")
    write_cog(source, tmp_path / "map.tif")
    assert stored_record(tmp_path / "map.tif") == source.record


def test_failure_keeps_the_old_file_and_leaves_no_scratch(large, tmp_path):
    class FailsMidway(ArrayMap):
        def read(self, window):
            if window.column:
                raise KeyboardInterrupt
            return super().read(window)

    path = tmp_path / "map.tif"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_cog(FailsMidway(**vars(large)), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def foreign(original, path):
    profile = {"height": 2, "width": 2, "count": 1, "dtype": "uint8", "transform": NORTH_UP}
    rasterio.open(path, "w", driver="GTiff", **profile).close()


def reduced_by_gdal(original, path):
    with rasterio.open(original, overview_level=1) as overview:
        rasterio.shutil.copy(overview, path, driver="COG")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda original, path: None, "is not a file"),
        (lambda original, path: path.write_text("notes"), "is not a GeoTIFF"),
        (lambda original, path: path.write_bytes(original.read_bytes()[:-100]), "cut short"),
        (foreign, "did not write"),
        (reduced_by_gdal, "changed by another program"),
    ],
)
def test_other_files_are_not_maps(make, cause, large_cog, tmp_path):
    path = tmp_path / "other.tif"
    make(large_cog, path)
    assert stored_record(path) is None
    with pytest.raises(InputError, match=rf"other\.tif .*{cause}"):
        open_cog(path)


def test_damaged_pixels_are_reported(large_cog, tmp_path):
    content = bytearray(large_cog.read_bytes())
    with rasterio.open(large_cog) as dataset:
        content[int(dataset.get_tag_item("BLOCK_OFFSET_1_0", "TIFF", bidx=1)) + 5000] ^= 1
    (tmp_path / "map.tif").write_bytes(content)
    stored = open_cog(tmp_path / "map.tif")
    with pytest.raises(InputError, match=r"map\.tif is damaged"):
        stored.read(stored.grid.whole)


def test_a_newer_format_is_refused_by_name(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(provenance, "FORMAT_VERSION", 99)
        write_cog(make_map(), tmp_path / "map.tif")
    with pytest.raises(InputError, match="format version 99"):
        open_cog(tmp_path / "map.tif")
