import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import savgol_filter
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import soilcube
from soilcube import InputError, Preprocessor, SpectralRegressor, VissaSelector
from tests.soils import BANDS, WAVELENGTHS, soils

TABLE = soils()
X, Y = TABLE[BANDS], TABLE["clay"]
PLSR = SpectralRegressor("plsr", preprocess="raw", n_components=3)
GAPPY = {"check_estimators_pickle": "It leaves a gap in every column, so no band can be used."}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator", [PLSR, Preprocessor("smooth"), VissaSelector(submodels=20)], ids=repr
)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, expected_failed_checks=GAPPY)
    assert sum(result["status"] == "passed" for result in results) > 35


@pytest.mark.parametrize(
    "given",
    [
        {"method": "auto", "preprocess": "snv+derivative"},
        {"method": "single-band", "log_target": True},
        {"method": "xgboost", "index": "ndvi,dsi"},
    ],
)
def test_a_pickled_clone_predicts_what_train_does(given):
    table = soils(site=np.arange(40) // 4)
    model = soilcube.train(table, target="clay", group="site", folds=2, workers=1, **given)
    fitted = clone(SpectralRegressor(**given)).fit(X, Y, groups=table["site"])
    new = soils(seed=1)
    found = pickle.loads(pickle.dumps(fitted)).predict(new[BANDS])
    assert_array_equal(found.astype(np.float32), soilcube.predict(model, new)["prediction"])


def test_bands_are_found_by_wavelength_however_they_are_given():
    estimator = clone(PLSR).set_params(preprocess="derivative")
    expected = estimator.fit(X, Y).predict(X)
    for frame in (X.iloc[:, ::-1], X.add_prefix("wl_"), X.set_axis(WAVELENGTHS, axis=1)):
        assert_array_equal(estimator.fit(frame, Y).predict(frame), expected)
        with pytest.raises(ValueError, match="same order"):
            estimator.predict(frame.iloc[:, ::-1])
    array = X.to_numpy()[:, ::-1]
    estimator.set_params(wavelengths=WAVELENGTHS[::-1])
    assert_array_equal(estimator.fit(array, Y).predict(array), expected)


def test_searches_reach_a_methods_own_options():
    grid = {"n_components": np.arange(1, 4)}
    ours = GridSearchCV(SpectralRegressor("plsr", preprocess="raw"), grid, cv=2).fit(X, Y)
    theirs = GridSearchCV(PLSRegression(), grid, cv=2).fit(X, Y)
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)), atol=1e-4)


def test_a_pipeline_hands_wavelengths_on():
    steps = make_pipeline(Preprocessor("snv"), VissaSelector(submodels=40), clone(PLSR))
    steps.set_output(transform="pandas")
    numbered = X.set_axis(WAVELENGTHS, axis=1)
    assert cross_val_score(steps, numbered, Y, cv=2).min() > 0.7
    kept = steps.fit(numbered, Y)[1].get_support()
    assert 0 < kept.sum() < 24
    assert_array_equal(steps[-1].bands_.wavelength, WAVELENGTHS[kept])


def test_the_preprocessor_drops_a_dead_band_and_filters_each_side_alone():
    found = Preprocessor(window=5).fit_transform(X.assign(**{BANDS[10]: 0.0}))
    sides = [savgol_filter(X[side], 5, 2, 1, 20.0) for side in (BANDS[:10], BANDS[11:])]
    assert_allclose(found, np.hstack(sides), atol=1e-14)


@pytest.mark.parametrize(
    ("changes", "x", "y", "message"),
    [
        ({}, TABLE, Y, "not named by a wavelength in nm: clay"),
        ({"wavelengths": [400, 500]}, X, Y, "2 values, and X has 24"),
        ({"n_component": 2}, X, Y, "no option called n_component"),
        ({"log_target": True}, X, Y - 20, "above 0"),
    ],
)
def test_mistakes_are_refused(changes, x, y, message):
    with pytest.raises(InputError, match=message):
        clone(PLSR).set_params(**changes).fit(x, y)
