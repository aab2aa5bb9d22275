from dataclasses import replace

import numpy as np
import pytest
from numpy.polynomial import Polynomial
from scipy.stats import linregress

from soilcube.errors import InputError
from soilcube.models.methods.multiple import forward
from tests.models.moisture import fit, predict, r2, reloaded, spectra_of, training_of

SPECTRA, UNSEEN = spectra_of(80), 0.2 + 0.5 * spectra_of(50, seed=1)
NOISE = np.random.default_rng(2).standard_normal(80)
CURVED = training_of(SPECTRA, 5 * np.exp(-3 * SPECTRA[2]) + 0.02 * NOISE)


def mixed(spectra):
    return 2 * spectra[1] + np.log(spectra[4]) - 20 * (spectra[6] - 0.35) ** 2


MIXED = training_of(SPECTRA, mixed(SPECTRA) + 0.01 * NOISE)


def by_hand(lines, spectra):
    """Follow a printed equation, from its last line to its first."""
    known = {"ln": np.log, "exp": np.exp}
    for line in reversed(lines):
        name, text = line.split(" = ")
        if name.startswith("x"):
            band, limits = text.removeprefix("raw band(").split("), held within ")
            values = spectra[(int(band) - 400) // 10].astype(np.float32).astype(float)
            known[name] = np.clip(values, *map(float, limits.split(" to ")))
        else:
            known[name] = eval(text.replace("^", "**"), known)
    return known["y"]


@pytest.mark.parametrize("form", ["linear", "poly2", "poly6", "log", "exp"])
def test_a_form_matches_an_independent_fit_and_its_printed_equation(form, tmp_path):
    model = reloaded(fit("single-band", CURVED, form=form), CURVED, tmp_path)
    x, y, new = SPECTRA[2], CURVED.target, UNSEEN[2]
    if form == "exp":
        rate = linregress(x, np.log(y)).slope
        expected = np.linalg.lstsq(np.exp(rate * x)[:, None], y)[0] * np.exp(rate * new)
    elif form == "log":
        expected = Polynomial.fit(np.log(x), y, 1)(np.log(new))
    else:
        expected = Polynomial.fit(x, y, 1 if form == "linear" else int(form[-1]))(new)
    np.testing.assert_allclose(predict(model, UNSEEN), expected, rtol=1e-6)
    wide = 8 * UNSEEN - 2.5
    np.testing.assert_allclose(by_hand(model.report["summary"], wide), predict(model, wide), 1e-12)


@pytest.mark.parametrize(
    ("form", "function"),
    [("linear", lambda x: 1 - x), ("log", np.log), ("exp", np.exp), ("poly3", lambda x: x**3 - x)],
)
def test_the_simplest_form_that_fits_is_chosen(form, function):
    fitted = fit("single-band", training_of(SPECTRA, function(SPECTRA[5])))
    assert (fitted.report["form"], fitted.members[0].features[0].wavelengths) == (form, (450,))


def test_a_forms_score_is_that_of_held_out_rows():
    folds, x, y = CURVED.folds(0), SPECTRA[2], CURVED.target
    lines = [Polynomial.fit(x[folds != n], y[folds != n], 1) for n in range(5)]
    expected = r2(y, np.array([lines[n](value) for n, value in zip(folds, x, strict=True)]))
    (row,) = fit("single-band", CURVED, form="linear").report["tables"]["Score by form"]
    assert row["inner_r2"] == pytest.approx(expected)


def test_order_six_stays_sound_on_a_narrow_range_of_large_counts():
    counts = np.round(20000 + 400 * SPECTRA)
    target = np.sin(counts[3] / 40)
    (member,) = fit("single-band", training_of(counts, target), form="poly6").members
    predicted = member.regressor.predict(counts[3:4].astype(np.float32))
    np.testing.assert_allclose(predicted, Polynomial.fit(counts[3], target, 6)(counts[3]), 0, 1e-7)
    assert np.abs(member.regressor.predict(np.float32([[0, 6e4]]))).max() < 1.1


def test_forward_selection_matches_refitting_every_candidate():
    terms, target, seen = np.cumsum(SPECTRA, axis=0), MIXED.target, np.arange(80) % 4 > 0

    def errors(subset):
        design = np.column_stack([np.ones(80), terms[subset].T])
        return (design @ np.linalg.lstsq(design[seen], target[seen])[0] - target) ** 2

    expected = []
    for _ in range(5):
        expected.append(min(range(8), key=lambda term: errors([*expected, term])[seen].sum()))
    chosen, held = forward(terms, target, seen, 5)
    assert chosen == expected
    np.testing.assert_allclose(held, [errors(chosen[:n])[~seen].sum() for n in range(1, 6)])


@pytest.mark.parametrize("study", [False, True])
def test_multiple_regression_recovers_mixed_forms(study, tmp_path):
    model = reloaded(fit("multiple", MIXED, study), MIXED, tmp_path)
    assert [feature.wavelengths[0] for feature in model.members[0].features] == [410, 440, 460]
    assert r2(mixed(UNSEEN), predict(model, UNSEEN)) > 0.99
    np.testing.assert_allclose(by_hand(model.report["summary"], UNSEEN), predict(model, UNSEEN))
    assert len(model.report["tables"].get("Score by forms", [])) == 18 * study


def test_multiple_regression_keeps_to_the_forms_and_count_asked_for():
    (member,) = fit("multiple", MIXED, forms="linear", max_features=2).members
    design = np.column_stack([np.ones(80), SPECTRA[[1, 4]].T])
    expected = design @ np.linalg.lstsq(design, MIXED.target)[0]
    np.testing.assert_allclose(
        member.regressor.predict(np.float32(SPECTRA[[1, 4]])), expected, 0, 1e-8
    )


def test_a_pixel_that_lacks_a_feature_gets_the_mean_and_affects_no_other():
    equation = fit("multiple", MIXED).members[0].regressor
    features = np.float32(UNSEEN[:3])
    features[1, 7], features[1, 8] = np.nan, -1
    whole = equation.predict(features)
    assert whole[7] == MIXED.target.mean()
    assert np.isfinite(whole).all()
    assert whole.tolist() == [equation.predict(features[:, [n]])[0] for n in range(50)]


@pytest.mark.parametrize(
    ("method", "parameters", "message"),
    [
        ("single-band", {"form": "cubic"}, "form is 'cubic'.*'poly3'"),
        ("single-band", {"order": 3}, "no option called order"),
        ("single-band", {"form": "exp"}, "target that is above 0"),
        ("single-band", {"form": "log"}, "band that is above 0"),
        ("multiple", {"forms": "linear,poly4"}, "forms is 'linear,poly4'"),
        ("multiple", {"forms": "log"}, "band that is above 0"),
        ("multiple", {"max_features": 51}, "max_features is 51.*50"),
    ],
)
def test_mistakes_are_named(method, parameters, message):
    with pytest.raises(InputError, match=message):
        fit(method, training_of(SPECTRA - 0.3, NOISE), **parameters)


@pytest.mark.parametrize(
    "damage",
    [
        {"feature": np.array([1])},
        {"shape": np.array([7])},
        {"limits": np.array([[0.0, 1.0]])},
        {"limits": np.array([[2.0, 1.0]])},
        {"rate": np.ones(2)},
        {"coefficient": np.array([np.nan])},
        {"shape": np.array([-1]), "rate": np.array([1e4])},
    ],
)
def test_a_damaged_equation_is_refused(damage):
    equation = fit("single-band", CURVED, form="log").members[0].regressor
    with pytest.raises(ValueError, match=r"term|limits|rate|coefficient"):
        replace(equation, **damage).check(1)
