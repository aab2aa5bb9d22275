import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from soilcube.models.forecasting.skill import diebold_mariano


def test_at_one_step_it_is_the_paired_t_test():
    first, second = np.random.default_rng(0).normal(0, [[1], [1.2]], (2, 80))
    found, expected = (
        diebold_mariano(first, second, np.arange(80), 1),
        stats.ttest_rel(first**2, second**2),
    )
    assert found[:2] == pytest.approx((expected.statistic, expected.pvalue))


def test_the_variance_is_statsmodels_with_a_uniform_kernel():
    first, second = np.random.default_rng(1).normal(size=(2, 120))
    kernel = {"maxlags": 3, "kernel": "uniform", "use_correction": False}
    fit = sm.OLS(first**2 - second**2, np.ones(120)).fit(cov_type="HAC", cov_kwds=kernel)
    correction = np.sqrt((120 + 1 - 8 + 12 / 120) / 120)
    found = diebold_mariano(first, second, np.arange(120), 4)
    assert found.statistic == pytest.approx(fit.tvalues[0] * correction)


@pytest.mark.parametrize(("horizon", "stations"), [(1, 1), (8, 1), (24, 1), (8, 5)])
def test_it_rejects_equal_forecasts_one_time_in_twenty(horizon, stations):
    rng, steps, runs = np.random.default_rng(horizon), 1000, 1000
    kept = np.tile(np.arange(steps) % 250 < 240, stations)
    times, rejected = np.tile(np.arange(steps), stations)[kept], 0
    for _ in range(runs):
        # Errors h steps ahead are sums of h shocks, which stations mostly share.
        size = steps + horizon
        shocks = rng.normal(size=(2, 1, size)) + 0.3 * rng.normal(size=(2, stations, size))
        sums = shocks.cumsum(axis=2)
        errors = (sums[..., horizon:] - sums[..., :-horizon]).reshape(2, -1)[:, kept]
        rejected += diebold_mariano(*errors, times, horizon).p < 0.05
    assert 0.03 < rejected / runs < 0.07


def test_a_variance_below_zero_is_flagged_and_equal_errors_are_not_tested():
    errors, steps = np.tile([2.0, 0.0], 20), np.arange(40)
    found = diebold_mariano(errors, np.ones(40), steps, 2)
    assert found == diebold_mariano(errors, np.ones(40), steps, 1)._replace(overlap_ignored=True)
    assert np.isnan(diebold_mariano(errors, errors, steps, 2).p)
