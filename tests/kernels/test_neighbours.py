import numpy as np
import pytest
from scipy.spatial.distance import cdist

from soilcube.kernels.neighbours import within


@pytest.mark.parametrize("pixels", [1, 31, 32, 33, 1000])
@pytest.mark.parametrize(("width", "samples"), [(1, 1), (3, 40), (12, 200)])
def test_equals_scipy(pixels, width, samples):
    # Small whole numbers are exact in float32, and put many pixels right on the radius.
    generator = np.random.default_rng(pixels)
    features = generator.integers(-6, 7, (width, pixels)).astype(np.float32)
    weights = generator.integers(1, 3, width).astype(np.float32)
    known = generator.integers(-6, 7, (samples, width)).astype(np.float32) * weights
    nearest = cdist(features.T * weights, known).min(axis=1)
    for radius in (0, np.floor(np.median(nearest)), 1000):
        assert np.array_equal(within(features, weights, known, radius), nearest <= radius)


def test_a_missing_feature_is_near_nothing_even_with_no_weight():
    features = np.array([[0, np.nan, 0, np.inf], [0, 0, np.nan, 0]], np.float32)
    found = within(features, np.array([1, 0], np.float32), np.zeros((1, 2), np.float32), 5.0)
    assert found.tolist() == [True, False, False, False]
