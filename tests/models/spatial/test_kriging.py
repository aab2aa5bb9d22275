import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pykrige import OrdinaryKriging
from scipy.spatial.distance import cdist

from soilcube.models.spatial.field import Field, gauss_block
from soilcube.models.spatial.sites import Sites, nearest_groups
from soilcube.models.spatial.variogram import Variogram, Wanted, fit_variogram


def ordinary(variogram, places, values, targets, neighbours=None, block=None):
    drift = np.ones((1, len(values)))
    field = Field(variogram, places, values, neighbours or len(values), drift=drift)
    return field.posterior(Sites.at(targets), np.ones((1, targets.shape[1])), block)


def scattered(count, seed=0):
    generator = np.random.default_rng(seed)
    return generator.uniform(0, 1000, (2, count)), generator.normal(5, 2, count)


@pytest.mark.parametrize("neighbours", [None, 7, 16])
@pytest.mark.parametrize("model", ["spherical", "exponential", "gaussian"])
def test_kriging_matches_pykrige(model, neighbours):
    (places, values), (targets, _) = scattered(41), scattered(150, 1)
    # PyKrige's Gaussian model reaches 95% at a range of its own definition.
    length = 400 * (7 / 4 / np.sqrt(3) if model == "gaussian" else 1)
    peer = OrdinaryKriging(*places, values, model, {"psill": 3, "range": length, "nugget": 0.4})
    backend = {"backend": "loop", "n_closest_points": neighbours} if neighbours else {}
    mean, variance = peer.execute("points", *targets, **backend)
    found = ordinary(Variogram(model, 0.4, 3, 400), places, values, targets, neighbours)
    assert_allclose([found.mean, found.variance], [mean, variance], atol=1e-9)


def test_anisotropy_matches_pykrige():
    (places, values), (targets, _) = scattered(30), scattered(50, 1)
    turned = {"anisotropy_scaling": 4, "anisotropy_angle": 90 - 25}
    peer = OrdinaryKriging(
        *places, values, "spherical", {"psill": 3, "range": 600, "nugget": 0}, **turned
    )
    found = ordinary(Variogram("spherical", 0, 3, 600, 25, 0.25), places, values, targets)
    assert_allclose([found.mean, found.variance], peer.execute("points", *targets), atol=1e-9)


def test_samples_are_reproduced_despite_a_nugget():
    places, values = scattered(25)
    found = ordinary(Variogram("exponential", 1, 3, 400), places, values, places, 8)
    assert_allclose(found.mean, values, atol=1e-12)
    assert not found.variance.any()


def test_a_repeated_sample_and_an_idle_drift_change_nothing():
    (places, values), (targets, _) = scattered(20), scattered(30, 1)
    variogram = Variogram("spherical", 0, 3, 400)
    plain = ordinary(variogram, places, values, targets)
    again = np.r_[:20, 3, 3]
    field = Field(variogram, places[:, again], values[again], 22, drift=np.ones((2, 22)))
    assert_allclose(field.posterior(Sites.at(targets), np.ones((2, 30))), plain, atol=1e-9)


@pytest.mark.parametrize("patch", [1, 5, 40])
@pytest.mark.parametrize("regular", [False, True])
def test_neighbours_are_the_nearest_and_ties_go_to_the_first(patch, regular):
    data = np.indices((9, 9)).reshape(2, -1) * 4.0 if regular else scattered(81)[0] / 30
    places = np.indices((40, 40)).reshape(2, -1) * 1.0
    groups, members = nearest_groups(places, np.arange(1600) // patch, data, 6)
    wanted = np.argsort(cdist(places.T, data.T, "sqeuclidean"), axis=1, kind="stable")[:, :6]
    assert_array_equal(members[groups], np.sort(wanted, axis=1))
    assert len(members) == len(np.unique(members, axis=0))


@pytest.fixture(scope="module")
def meuse(real_data):
    table = pd.read_csv(real_data / "points/meuse/meuse.csv")
    return table[["x", "y"]].to_numpy().T, table["zinc"].to_numpy()


def test_the_variogram_and_its_fit_match_gstat(meuse, real_data):
    fitted, measured = fit_variogram(meuse[0], np.log(meuse[1]), Wanted("spherical"))
    wanted = pd.read_csv(real_data / "points/meuse/ref_gstat_variogram_logzinc.csv")
    found = np.column_stack([measured.pairs, measured.distance, measured.semivariance])
    assert_allclose(found, wanted, rtol=1e-6)
    assert_allclose(
        [fitted.nugget, fitted.partial_sill, fitted.range], [0.05066, 0.59061, 897.02], rtol=1e-4
    )


def test_block_kriging_matches_gstat(meuse, real_data):
    wanted = pd.read_csv(real_data / "points/meuse/ref_gstat_block_kriging_zinc.csv")
    even = np.array([(x, y, 1 / 16) for x in (-15, -5, 5, 15) for y in (-15, -5, 5, 15)])
    for kind, rows in wanted.groupby("block_points"):
        block, targets = (
            gauss_block(40) if kind == "gauss" else even,
            rows[["x", "y"]].to_numpy(float).T,
        )
        found = ordinary(Variogram("spherical", 24200, 134000, 800), *meuse, targets, 40, block)
        assert_allclose([found.mean, found.variance], rows[["pred", "var"]].T, rtol=1e-6)


def test_a_fit_finds_the_direction_of_a_stretched_field():
    places, _ = scattered(700)
    scaled = Variogram("exponential", 0, 1, 300, 60, 0.25).scaled(places).T
    values = np.linalg.cholesky(np.exp(-3 * cdist(scaled, scaled))) @ np.random.default_rng(
        0
    ).normal(size=700)
    fitted, _ = fit_variogram(places, values, Wanted("exponential", anisotropy=None))
    assert abs(fitted.angle - 60) < 15
    assert fitted.ratio < 0.5


def test_what_the_user_fixes_is_kept():
    places, values = scattered(80)
    fitted, _ = fit_variogram(places, values, Wanted("spherical", nugget=0.5, range=120.0))
    assert (fitted.nugget, fitted.range) == (0.5, 120.0)
    assert fitted.sill == pytest.approx(values.var(), rel=0.4)
