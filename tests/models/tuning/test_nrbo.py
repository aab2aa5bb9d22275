import numpy as np
import pytest

from benchmarks.nrbo import ackley, contest, rosenbrock, sphere
from soilcube import InputError
from soilcube.models.tuning.nrbo import nrbo


@pytest.mark.parametrize(
    ("function", "reach", "optimum"),
    [
        (sphere, 100, 0),
        (ackley, 32, 0),
        (rosenbrock, 2, 1),
        (lambda x: sphere(x - [3, -1]), 5, [3, -1]),
    ],
)
def test_standard_optima_are_found(function, reach, optimum):
    found = nrbo(function, [-reach] * 2, [reach] * 2, population=20, patience=None)
    np.testing.assert_allclose(found.point, optimum, atol=0.02)
    assert found.value == function(found.point)


def test_it_beats_random_search_on_a_shifted_sphere():
    runs = np.array([contest(sphere, 3, True, None, seed) for seed in range(3)])
    assert (runs[:, 0] < runs[:, 1]).all()


def test_the_full_search_costs_the_published_number_and_keeps_its_bounds():
    seen, shown = [], []

    def slope(point):
        seen.append(point)
        return point[0] - point[1] / 1000

    found = nrbo(slope, [0.03, 100], [0.1, 1000], patience=None, foresee=shown.extend)
    assert len(seen) == found.evaluations == 1010
    assert (np.array(seen) >= [0.03, 100]).all()
    assert (np.array(seen) <= [0.1, 1000]).all()
    assert found.point.tolist() == [0.03, 1000]
    np.testing.assert_array_equal(shown, seen[:10])


def test_it_stops_ten_generations_after_the_last_gain():
    values = iter([5.0] * 35 + [1.0] * 1000)  # The one gain falls in generation 3.
    assert nrbo(lambda _: next(values), [0], [1])[1:] == (1.0, 13, 140)


def test_nan_never_wins():
    found = nrbo(lambda x: np.nan if x[0] < 0.5 else x[0], [0], [1])
    assert 0.5 <= found.value < 0.55


@pytest.mark.parametrize("bounds", [([1], [0]), ([0, 0], [1]), ([0], [np.inf])])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(InputError, match="bounds"):
        nrbo(sphere, *bounds)
