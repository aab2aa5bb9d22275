import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
import rasterio.merge
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pyproj import CRS

from soilcube.bands import Bands
from soilcube.errors import InputError
from soilcube.tiles import mosaic
from soilcube.tiles.band_metadata import Overrides
from soilcube.tiles.cube import Cube, Encoding
from soilcube.tiles.envi import open_envi
from soilcube.tiles.geotiff import open_geotiff
from soilcube.tiles.grid import Grid, Window
from soilcube.tiles.mosaic import combine
from tests.rasters import TRANSFORM, notes, random_values, read_all, write_envi, write_geotiff

UTM_33, UTM_32 = (CRS.from_epsg(code).to_wkt() for code in (32633, 32632))
VALUES = random_values((3, 4, 5))


@dataclass(frozen=True, eq=False, kw_only=True)
class InMemory(Cube):
    values: np.ndarray
    reads: list

    def read(self, window, bands):
        self.reads.append((window, bands.tolist()))
        return self.values[bands, *window.slices].copy()


def source(values=VALUES, at=(0, 0), *, transform=TRANSFORM, crs=UTM_33, bands=None, **encoding):
    return InMemory(
        name=f"at_{at[0]}_{at[1]}",
        format="memory",
        grid=Grid(*values.shape[1:], transform @ Affine.translation(at[1], at[0]), crs),
        bands=bands or arranged([400, 410, 420]),
        encoding=Encoding(values.dtype, **encoding),
        values=values,
        reads=[],
    )


def arranged(*arguments):
    return Bands.arrange(*arguments)[0]


def physical(cube):
    stored, encoding = read_all(cube), cube.encoding
    assert stored.dtype == encoding.dtype
    values = stored.astype(float) * encoding.scale + encoding.offset
    return np.where(stored == encoding.nodata, np.nan, values)


def test_one_cube_is_returned_as_it_is():
    cube = source()
    assert combine([cube]) is cube


@pytest.mark.parametrize("degrees", [0, 53])
def test_sources_are_placed_and_gaps_are_nodata(degrees):
    transform = TRANSFORM @ Affine.rotation(degrees)
    first = source(VALUES, (6, 0), transform=transform, nodata=-9)
    cube = combine([first, source(VALUES + 1, (0, -5), transform=transform, nodata=-9)])
    expected = np.full((3, 10, 10), -9, "int16")
    expected[:, 6:, 5:], expected[:, :4, :5] = VALUES, VALUES + 1
    assert_array_equal(read_all(pickle.loads(pickle.dumps(cube))), expected, strict=True)
    assert cube.grid.transform.almost_equals(transform @ Affine.translation(-5, 0))
    assert cube.covers(Window(3, 4, 2, 2))
    assert not cube.covers(Window(4, 0, 2, 10))
    assert not cube.assumed


@given(st.integers(0, 10_000), st.sets(st.integers(0, 2), min_size=1), st.integers(1, 5))
def test_the_first_source_with_data_wins_whatever_is_read(seed, chosen, size):
    random = np.random.default_rng(seed)
    corners = [(0, 0), *random.integers(0, 4, (2, 2)).tolist()]
    bands = arranged([400, 410, 420], [True, True, False])
    layers = [(VALUES + 200 * at) * (random.random(VALUES.shape) < 0.4) for at in range(3)]
    pairs = list(zip(layers, corners, strict=True))
    cube = combine([source(layer, at, bands=bands, nodata=0) for layer, at in pairs])
    expected = np.zeros((3, cube.grid.height, cube.grid.width), "int16")
    for layer, corner in pairs:
        for row, column in np.ndindex(layer.shape[1:]):
            spectrum = expected[:, corner[0] + row, corner[1] + column]
            if not spectrum[:2].any():
                spectrum[:] = layer[:, row, column]
    chosen = np.array(sorted(chosen))
    for window in cube.grid.tiles(size, size + 1):
        assert_array_equal(cube.read(window, chosen), expected[chosen, *window.slices])
    assert "Where sources overlap" in notes(cube)


def test_other_bands_are_read_only_where_an_overlap_needs_them(monkeypatch):
    monkeypatch.setattr(mosaic, "_MOST_VALUES_PROBED", 1)
    holed = VALUES.copy()
    holed[:, 0, 0] = holed[:2, 2, 4] = 0
    first, hidden = source(holed, nodata=0), source(VALUES[:, :, :1], (0, 4), nodata=0)
    combine([first, hidden]).read(first.grid.whole, np.array([0]))
    assert first.reads[1:] == [(Window(2, 4, 1, 1), [1]), (Window(2, 4, 1, 1), [2])]
    assert not hidden.reads


@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [
        (source(), source(at=(0, 6)), "float32"),
        (source(VALUES.astype("int32") + 2**30), source(at=(0, 6)), "float64"),
        (source(nodata=VALUES[0, 0, 0]), source(at=(0, 6), nodata=VALUES[0, 0, 1]), "float32"),
        (source(nodata=0), source(VALUES.astype("uint8"), (0, 6), nodata=0), "int16"),
        (source(scale=0.1, nodata=VALUES[0, 0, 0]), source(at=(0, 6), offset=3), "float64"),
    ],
)
def test_no_value_is_lost_between_encodings(first, second, dtype):
    cube = combine([first, second])
    gap = np.full((3, 4, 1), np.nan)
    assert_array_equal(physical(cube), np.dstack([physical(first), gap, physical(second)]))
    assert cube.encoding.dtype == dtype
    assert cube.read(Window(0, 7, 1, 1), np.array([0])).dtype == dtype


def test_sources_without_gaps_or_nodata_keep_their_type():
    cube = combine([source(), source(at=(0, 5))])
    assert_array_equal(read_all(cube), np.dstack([VALUES, VALUES]), strict=True)


def test_metadata_is_merged():
    shifted = arranged([400.2, 410, 420], [True, False, True])
    cube = combine(
        [
            replace(source(), assumed=("Both.",), acquired="2022-07-25T09:00:00Z"),
            replace(
                source(at=(0, 5), bands=shifted),
                assumed=("Both.", "One."),
                acquired="2022-07-24T10:00:00Z",
            ),
        ]
    )
    assert cube.bands.wavelength.tolist() == [400, 410, 420]
    assert cube.bands.good.tolist() == [True, False, True]
    assert cube.assumed[:2] == ("Both.", "at_0_5: One.")
    assert "up to 0.2 nm" in notes(cube)
    assert cube.acquired == "2022-07-24T10:00:00Z"


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (source(at=(0, 5), crs=UTM_32), "at_0_0 is in .*33N, but at_0_5 is in .*32N"),
        (source(at=(0, 5), crs=None), "at_0_5 is in no known CRS"),
        (source(transform=TRANSFORM @ Affine.scale(1.5)), "2 by 2 .* 3 by 3"),
        (source(transform=TRANSFORM @ Affine.rotation(5)), "of 0 degrees.* of -5 degrees"),
        (source(at=(0, 5.5)), r"\(400000, 5800000\) .* \(400011, 5800000\).* 5.50 columns"),
        (source(transform=Affine.identity(), crs=None), "no georeferencing"),
        (source(bands=arranged([400, 412, 420])), "at 410 nm where .* at 412 nm"),
        (source(VALUES[:2], bands=arranged([400, 410])), "3 bands.* 2 bands"),
        (source(bands=arranged([400, 410, 420], False)), "No band is good"),
        (replace(source(), preprocess="smooth"), "raw spectra.* smooth"),
        (source(at=(0, 2_000_000)), "2,000,005 samples"),
    ],
)
def test_sources_that_do_not_match_are_refused(second, message):
    with pytest.raises(InputError, match=message):
        combine([source(), second])


def test_envi_and_geotiff_combine(tmp_path):
    header = write_envi(tmp_path / "a.img", VALUES)
    tiff = write_geotiff(tmp_path / "b.tif", VALUES, transform=TRANSFORM @ Affine.translation(5, 0))
    cube = combine([open_envi(header, Overrides()), open_geotiff(tiff, Overrides())])
    assert_array_equal(read_all(cube), np.dstack([VALUES, VALUES]))
    assert cube.files == (header, tmp_path / "a.img", tiff)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_real_tiles_match_rasterio_merge(real_data):
    paths = sorted((real_data / "cubes/enmap_potsdam/tiles").glob("*.tif"))
    cube = combine([open_geotiff(path, Overrides()) for path in paths])
    expected, transform = rasterio.merge.merge(paths, indexes=[1, 50, 224])
    assert_array_equal(cube.read(cube.grid.whole, np.array([0, 49, 223])), expected, strict=True)
    assert cube.grid.transform == transform
