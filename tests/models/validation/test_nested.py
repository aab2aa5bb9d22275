from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import iqr
from sklearn import metrics

from soilcube.models.fitting import estimates, fit_method
from soilcube.models.links import Link
from soilcube.models.methods import choose_method
from soilcube.models.parallel import in_turn
from soilcube.models.preprocessing import Preprocessing
from soilcube.models.training import Settings
from soilcube.models.validation.conformal import half_width
from soilcube.models.validation.folds import shuffled
from soilcube.models.validation.nested import fit_and_validate
from soilcube.models.validation.scores import bootstrap, scores
from tests.models.moisture import spectra_of, training_of

RAW = Settings((Preprocessing("raw"),), ())
# Both fit their own rows almost exactly, so that errors there say nothing.
OVERFITTING = {
    "kernel": {"space": "bands", "length_scale": 0.01, "alpha": 1e-6},
    "random-forest": {"n_estimators": 10, "bootstrap": False, "max_features": 1, "pool": 1},
}


def lognormal(rows, spread, slope=2.0, bands=3, seed=0):
    spectra = spectra_of(rows, bands, seed)
    noise = np.random.default_rng(seed + 100).normal(0, spread, rows)
    return training_of(spectra, np.exp(slope * spectra[0] + noise))


def validated(method, training, settings=RAW, folds=3):
    scheme = shuffled(len(training.target), folds, 0)
    return fit_and_validate(choose_method(method), training, settings, scheme, in_turn, in_turn)


@pytest.mark.parametrize(
    ("method", "log_target"), [("auto", False), ("plsr", True), ("single-band", True)]
)
def test_a_folds_targets_take_no_part_in_its_predictions(method, log_target):
    training, settings = lognormal(36, 1.0), replace(RAW, log_target=log_target)
    before = validated(method, training, settings).held_out
    own = before["fold"] == 0
    changed = replace(training, target=np.where(own, 50 / training.target, training.target))
    after = validated(method, changed, settings).held_out
    assert_array_equal(after["prediction"][own], before["prediction"][own])
    assert (after["prediction"][~own] != before["prediction"][~own]).all()


@pytest.mark.parametrize("method", ["plsr", "single-band"])
def test_a_log_target_comes_back_unbiased(method):
    training, new = lognormal(1200, 0.8), lognormal(5000, 0.8, seed=1)
    fit = fit_method(choose_method(method), training, replace(RAW, log_target=True), in_turn)
    truth = np.exp(2 * new.spectra[0] + 0.8**2 / 2).mean()
    assert fit.link.mean(estimates(fit, new)).mean() == pytest.approx(truth, rel=0.08)
    assert np.exp(estimates(fit, new)).mean() < 0.8 * truth


@pytest.mark.parametrize("method", OVERFITTING)
def test_the_way_back_is_not_learned_from_a_models_own_rows(method):
    settings = replace(RAW, parameters=OVERFITTING[method], log_target=True)
    fit = fit_method(choose_method(method), lognormal(150, 0.8, 0.0), settings, in_turn)
    assert fit.link.correction > 0.2  # Half the variance is 0.32.


def test_one_wild_estimate_does_not_inflate_every_prediction():
    observed = np.linspace(0, 1, 50)
    assert 0 < Link.fitted("log", observed, np.r_[observed[:-1], -40]).correction < 0.05


@pytest.mark.parametrize("count", [9, 19, 44])
def test_the_conformal_quantile_covers_a_new_error_as_often_as_theory_says(count):
    errors = np.random.default_rng(0).standard_t(2, (8000, count + 1))
    covered = np.mean([abs(row[0]) <= half_width(row[1:]) for row in errors])
    assert covered == pytest.approx(np.ceil(0.9 * (count + 1)) / (count + 1), abs=0.01)


def test_a_models_interval_covers_new_rows_nine_times_in_ten():
    settings = replace(RAW, parameters={"n_components": 3}, log_target=True)
    result, new = validated("plsr", lognormal(600, 0.8), settings), lognormal(5000, 0.8, seed=1)
    link = result.fit.link
    lower, upper = link.interval(link.mean(estimates(result.fit, new)), result.half_width)
    assert np.mean((lower <= new.target) & (new.target <= upper)) == pytest.approx(0.9, abs=0.03)
    assert result.summary["coverage_90"] == pytest.approx(0.9, abs=0.03)


def test_a_folds_interval_comes_from_the_other_folds_errors():
    held = validated("plsr", lognormal(60, 0.5)).held_out
    own = held["fold"] == 1
    errors = np.sort(abs(held["prediction"] - held["observed"])[~own])
    assert (held["upper"] - held["prediction"])[own] == pytest.approx(errors[36])  # 37th of 40.


def test_auto_finds_nothing_in_a_target_that_the_spectra_do_not_hold():
    assert validated("auto", lognormal(60, 0.2, slope=0.0, bands=40)).summary["r2"] < 0.1


def test_scores_match_their_definitions():
    generator = np.random.default_rng(0)
    observed = generator.normal(5, 2, 50)
    predicted = 0.8 * observed + generator.normal(2, 1, 50)
    rmse, shift = (
        metrics.root_mean_squared_error(observed, predicted),
        np.mean(predicted - observed),
    )
    (first, shared), (_, second) = np.cov(observed, predicted, bias=True)
    assert scores(observed, predicted) == pytest.approx(
        {
            "r2": metrics.r2_score(observed, predicted),
            "rmse": rmse,
            "mae": metrics.mean_absolute_error(observed, predicted),
            "bias": shift,
            "rpiq": iqr(observed) / rmse,
            "concordance": 2 * shared / (first + second + shift**2),
        }
    )


def test_copies_within_a_group_do_not_narrow_the_bootstrap():
    observed, errors = np.random.default_rng(0).normal(0, 1, (2, 40))
    rows = np.repeat(np.arange(40), 5)
    low, high = bootstrap(observed[rows], (observed + errors)[rows], rows, 0)["bias"]
    assert high - low == pytest.approx(2 * 1.96 * errors.std() / np.sqrt(40), rel=0.1)


def test_inner_folds_keep_groups_whole_unless_one_holds_nearly_every_row():
    training = lognormal(20, 1.0)
    folds = replace(training, groups=np.arange(20) // 2).folds(0)
    assert_array_equal(folds[::2], folds[1::2])
    lopsided = replace(training, groups=np.arange(20) // 19).folds(0)
    assert np.bincount(lopsided).tolist() == [4] * 5
