import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine

from soilcube.catalogs.footprint import enclosing_bbox, find_footprint
from soilcube.catalogs.survey import survey_map
from soilcube.errors import InputError
from tests.catalogs.maps import ROTATED, make_map, ramp


def footprint_of(source):
    """The footprint, checked to be valid GeoJSON that holds every valid pixel's centre."""
    footprint = find_footprint(survey_map(source), source.name)
    rows, columns = np.nonzero(np.isfinite(source.values[0]))
    to_degrees = pyproj.Transformer.from_crs(source.grid.crs, 4326, always_xy=True)
    x, y = to_degrees.transform(*(source.grid.transform @ (columns + 0.5, rows + 0.5)))
    assert shapely.intersects_xy(footprint.geometry, (x + 180) % 360 - 180, y).all()
    assert footprint.geometry.is_valid
    assert all(part.exterior.is_ccw for part in shapely.get_parts(footprint.geometry))
    assert shapely.get_num_coordinates(footprint.geometry) < 500
    return footprint


def square_metres(footprint):
    return pyproj.Geod(ellps="WGS84").geometry_area_perimeter(footprint.geometry)[0]


@pytest.mark.parametrize("shape", [(40, 60), (400, 600), (1, 1)])
def test_follows_the_valid_pixels_of_a_rotated_grid(shape):
    prediction = ramp(*shape)
    prediction[-1, -1] = 1
    footprint = footprint_of(make_map(prediction, transform=ROTATED))
    assert square_metres(footprint) == pytest.approx(100 * np.isfinite(prediction).sum(), rel=0.01)
    assert footprint.bbox == list(footprint.geometry.bounds)


@pytest.mark.parametrize("share", [0.002, 0.05, 0.5])
def test_speckled_fields_stay_simple_and_apart(share):
    prediction = np.where(np.random.default_rng(0).random((300, 900)) < share, 1, np.nan)
    prediction[:, 250:650] = np.nan
    assert square_metres(footprint_of(make_map(prediction))) < 0.7 * 100 * prediction.size


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32760", Affine(100, 0, 817_000, 0, -100, 8_140_000) @ Affine.rotation(20)),
        ("EPSG:4326", Affine(0.001, 0, 179.97, 0, -0.001, -16.8)),
    ],
)
def test_is_cut_at_the_antimeridian(crs, transform):
    footprint = footprint_of(make_map(crs=crs, transform=transform))
    west, _, east, _ = footprint.bbox
    assert 179.9 < west < 180
    assert -180 < east < -179.9
    assert len(footprint.geometry.geoms) == 2
    assert footprint.geometry.area < 0.01


@pytest.mark.parametrize("west", [-180, 0])
def test_a_map_of_the_world_covers_it(west):
    source = make_map(np.ones((18, 36)), crs=4326, transform=Affine(10, 0, west, 0, -10, 90))
    assert footprint_of(source).bbox == [-180, -90, 180, 90]


@pytest.mark.parametrize(
    ("crs", "cause"),
    [("EPSG:4326", "outside the range"), ('LOCAL_CS["bench",UNIT["metre",1]]', "no known place")],
)
def test_a_crs_that_cannot_place_the_map_is_refused(crs, cause):
    with pytest.raises(InputError, match=rf"copper\.zarr.*{cause}.*Correct the CRS"):
        footprint_of(make_map(crs=crs))


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        ([(1, 2, 3, 4), (-5, 0, -4, 1)], [-5, 0, 3, 4]),
        ([(170, 0, 175, 1), (-175, 0, -170, 1)], [170, 0, -170, 1]),
        ([(179, 0, -179, 1), (100, 0, 101, 1)], [100, 0, -179, 1]),
        ([(-170, 0, 170, 1), (-160, 0, -150, 1), (150, 0, 160, 1)], [-170, 0, 170, 1]),
    ],
)
def test_enclosing_bbox_takes_the_short_way_round(boxes, expected):
    assert enclosing_bbox(boxes) == expected
