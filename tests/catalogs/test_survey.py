import numpy as np
import pytest

from soilcube.catalogs.survey import survey_map
from tests.catalogs.maps import make_map


def test_tiles_merge_to_the_whole_maps_statistics_and_preview():
    prediction = 1e6 + np.random.default_rng(0).normal(np.arange(2101) / 500, size=(501, 2101))
    prediction[:, 1001:2060] = np.nan
    prediction[7, 7] = np.inf
    source = make_map(prediction)
    survey = survey_map(source)

    values = np.ma.masked_invalid(source.values[0].astype(float))
    found = survey.statistics["prediction"]
    assert (found.count, found.minimum, found.maximum) == (
        values.count(),
        *map(float, [values.min(), values.max()]),
    )
    assert (found.mean, found.stddev) == pytest.approx((values.mean(), values.std()), rel=1e-9)
    padded = np.pad(values.filled(np.nan), (0, 1), constant_values=np.nan)
    means = np.ma.masked_invalid(padded).reshape(251, 2, 1051, 2).mean(axis=(1, 3))
    np.testing.assert_array_equal(survey.preview, means.filled(np.nan).astype("f4"))


def test_colour_range_ignores_outliers():
    prediction = np.linspace(0, 1, 400).reshape(20, 20)
    prediction[0, 0] = 1e9
    assert survey_map(make_map(prediction)).colour_range == pytest.approx((0.02, 0.98), abs=0.01)


@pytest.mark.parametrize("value", [0, -3, 1e20])
def test_colour_range_of_a_flat_map_is_not_empty(value):
    low, high = survey_map(make_map(np.full((2, 2), float(value)))).colour_range
    assert low < value < high
