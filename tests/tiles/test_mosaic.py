import pickle
from dataclasses import replace

import numpy as np
import pytest
import rasterio.merge
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

from soilcube.errors import InputError
from soilcube.tiles.band_metadata import Overrides
from soilcube.tiles.envi import open_envi
from soilcube.tiles.geotiff import open_geotiff
from soilcube.tiles.grid import Window
from soilcube.tiles.mosaic import combine
from tests.cubes import VALUES, arranged, by_gdal, physical, source
from tests.rasters import TRANSFORM, notes, random_values, read_all, write_envi, write_geotiff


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


def crossing_lines(fill):
    """Three lines; their values on the mosaic's grid; and distances to their centre lines.

    The first lies aslant in a north-up raster, with `fill` around it. The others are turned.
    """
    swath = Affine.translation(36, 36) @ Affine.rotation(-27)
    across, along = ~swath @ tuple(np.indices((72, 72))[::-1] + 0.5)
    aslant = np.where((abs(across) < 7) & (abs(along) < 36), random_values((3, 72, 72)), fill)
    lines = [source(aslant.astype("int16"), nodata=-9)]
    ends = [[TRANSFORM @ swath @ (0, row) for row in (0, 70)]]
    for seed, degrees in ((1, -20), (2, 7)):
        turned = TRANSFORM @ Affine.translation(20.3 + 9 * seed, 5.1) @ Affine.rotation(degrees)
        lines.append(source(random_values((3, 60, 14), seed=seed), transform=turned, nodata=-9))
        ends.append([turned @ (7, row) for row in (0, 60)])
    grid = combine(lines).grid
    own = [np.where(line.values == fill, np.nan, line.values) for line in lines]
    warped = [by_gdal(values, line.grid, grid) for values, line in zip(own, lines, strict=True)]
    x, y = grid.transform @ tuple(np.indices((grid.height, grid.width))[::-1] + 0.5)
    distances = [
        abs((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)) / np.hypot(x1 - x0, y1 - y0)
        for (x0, y0), (x1, y1) in ends
    ]
    return lines, np.array(warped), np.array(distances)


@pytest.mark.parametrize("fill", [-9, 0], ids=["declared", "undeclared"])
@pytest.mark.parametrize("rule", ["centre", "first", "mean"])
def test_each_overlap_rule_matches_numpy(rule, fill):
    lines, warped, distances = crossing_lines(fill)
    cube = combine(lines, rule)
    has_data = np.isfinite(warped[:, 0])
    assert (has_data.sum(axis=0) == 3).any()
    ranks = np.where(has_data, np.arange(3)[:, None, None] if rule == "first" else distances, 1e9)
    winner, best = ranks.argmin(axis=0), np.sort(ranks, axis=0)
    # A centre line is found from whole pixels, so ties within half a pixel may go either way.
    clear = has_data.any(axis=0) & (best[1] - best[0] >= 1)
    assert clear.sum() > 0.9 * has_data.any(axis=0).sum()
    expected = np.take_along_axis(warped, winner[None, None], axis=0)[0]
    if rule == "mean":
        expected = np.ma.masked_invalid(warped).mean(axis=0).filled(np.nan)
    assert_allclose(physical(cube)[:, clear], expected[:, clear], rtol=1e-6)
    traced = cube.read_traced(cube.grid.whole, np.array([1])).source
    assert_array_equal(traced[clear], winner[clear] + 1)
    assert_array_equal(np.isfinite(traced), has_data.any(axis=0))
    assert "Where sources overlap" in notes(cube)


@pytest.mark.parametrize("warp", ["nearest", "bilinear"])
@pytest.mark.parametrize("rule", ["centre", "first", "mean"])
def test_no_pixel_depends_on_the_window_or_the_bands_that_are_read(rule, warp):
    cube = combine(crossing_lines(0)[0], rule, warp)
    whole = cube.read_traced(cube.grid.whole, np.arange(3))
    for number, window in enumerate(cube.grid.tiles(17, 11)):
        band = np.array([number % 3])
        part = cube.read_traced(window, band)
        assert part.stored.tobytes() == whole.stored[band, *window.slices].tobytes()
        assert_array_equal(part.source, whole.source[window.slices])


def test_a_line_is_read_only_where_it_lies():
    lines = [source(transform=TRANSFORM @ Affine.rotation(45)), source(at=(30, 30))]
    cube = combine(lines)
    corner = Window(0, cube.grid.width - 9, 9, 9)
    assert not cube.covers(corner)
    assert np.isnan(cube.read(corner, np.arange(3))).all()
    cube.read(Window(0, 0, 9, 9), np.arange(3))
    assert [bool(line.reads) for line in lines] == [True, False]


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
        (source(at=(0, 5), crs=None), "Only one of at_0_0 and at_0_5 has a known CRS"),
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
