import numpy as np
import pytest

from soilcube.kernels.terrain import horn
from tests.scenes import textbook_slope

EXAMPLE = np.array([[50, 45, 50], [30, 30, 30], [8, 10, 10]], np.float32)


def terrain(elevation, width, height):
    rows, columns = np.subtract(elevation.shape, 2)
    out = np.empty((2, rows, columns), np.float32)
    horn(elevation, np.full(rows, width, float), np.full(rows, height, float), *out)
    return out


def test_the_worked_example():
    assert terrain(EXAMPLE, 5, 5).ravel() == pytest.approx([75.2577, 3.92969], abs=1e-4)


@pytest.mark.parametrize("relief", [0, 0.01, 50, 3000])
def test_flat_to_sheer_ground_at_altitude(relief):
    elevation = (4000 + relief * np.random.default_rng(0).random((30, 45))).astype(np.float32)
    slope, roughness = terrain(elevation, 20, 30)
    expected = textbook_slope(elevation, 20, 30)[1:-1, 1:-1]
    np.testing.assert_allclose(slope, expected, rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(roughness, 1 / np.cos(np.radians(expected)), rtol=1e-5)


def test_one_missing_neighbour_scales_its_sides():
    elevation = EXAMPLE.copy()
    elevation[0, 2] = np.nan
    p = ((60 + 10) * 4 / 3 - (50 + 60 + 8)) / 40
    q = ((8 + 20 + 10) - (50 + 90) * 4 / 3) / 40
    expected = [np.degrees(np.arctan(np.hypot(p, q))), np.sqrt(1 + p * p + q * q)]
    assert terrain(elevation, 5, 5).ravel() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("cells", [[4], [0, 5]])
def test_a_missing_centre_or_two_neighbours_give_nothing(cells):
    elevation = EXAMPLE.copy()
    elevation.flat[cells] = np.nan
    assert np.isnan(terrain(elevation, 5, 5)).all()
