import io

import numpy as np
import pytest
from affine import Affine
from matplotlib.image import imread

from soilcube.catalogs.survey import survey_map
from soilcube.catalogs.thumbnail import draw_thumbnail
from tests.catalogs.maps import NORTH_UP, make_map, ramp


def picture_of(source):
    return imread(io.BytesIO(draw_thumbnail(survey_map(source))))


@pytest.mark.parametrize("turn", [Affine.rotation(30), Affine.rotation(200), Affine.scale(1, -1)])
@pytest.mark.parametrize("axis", ["east", "north"])
def test_north_is_up_and_east_is_right(turn, axis):
    rows, columns = np.indices((40, 60))
    east, north = NORTH_UP @ turn @ (columns, rows)
    picture = picture_of(make_map(east if axis == "east" else north, transform=NORTH_UP @ turn))
    y, x = np.nonzero(picture[..., 3])
    green = picture[y, x, 1]
    assert np.corrcoef(green, x if axis == "east" else -y)[0, 1] > 0.99


def test_nodata_is_transparent():
    opacity = picture_of(make_map())[..., 3]
    assert opacity[0, 0] == 0
    assert opacity.mean() == pytest.approx(np.isfinite(ramp()).mean(), abs=0.01)


def test_degrees_are_drawn_in_true_proportion():
    source = make_map(np.ones((10, 10)), crs=4326, transform=Affine(0.01, 0, 5, 0, -0.01, 60.05))
    assert picture_of(source).shape == (512, 256, 4)


def test_lone_pixels_show():
    prediction = np.full((9, 5000), np.nan)
    prediction[[0, 8], [0, 4999]] = 1
    assert picture_of(make_map(prediction))[..., 3].sum() == 2
