import numpy as np
import pytest
from scipy import stats

from soilcube.kernels import scoring
from soilcube.models.search.exhaustive import target_scores
from soilcube.models.search.indices import INDICES


def correlate(values, target, ranked):
    spectra = np.array([values, np.zeros(len(values))])
    scores = target_scores(target[None], ranked)[0]
    return scoring.correlate(INDICES["dsi"].formula, spectra, scores, ranked, [[0, 1, 0]])[0]


@pytest.mark.parametrize("samples", [4, 65, 129, 1025])
def test_a_group_that_is_not_full_stays_inside_its_arrays(samples):
    spectra = np.random.default_rng(0).random((2, samples))
    scorer = scoring.new_scorer(INDICES["dsi"].formula, spectra, ranked=True)
    guarded = np.zeros((3 * scoring.GROUP, scorer.scores.shape[1]))
    scorer = scorer._replace(scores=guarded[: scoring.GROUP])
    scoring._correlate(scorer, np.array([[0, 1, 0]]), scoring.padded(spectra[:1]), np.zeros(1))
    assert guarded[0].any()
    assert not guarded[scoring.GROUP :].any()


def test_values_that_float32_cannot_tell_apart_are_ranked_exactly():
    generator = np.random.default_rng(0)
    values = np.r_[0, 0, 0, 1 + generator.integers(300, size=500) * 2.0**-52]
    target = generator.random(len(values))
    expected = stats.spearmanr(values, target).statistic
    assert correlate(values, target, True) == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize(("size", "target_size"), [(1e-100, 1e-100), (1e100, 1e100), (1, 1e-200)])
def test_pearson_does_not_depend_on_units(size, target_size):
    values, target = np.random.default_rng(0).random((2, 30))
    found = correlate(values * size, target * target_size, False)
    assert found == pytest.approx(stats.pearsonr(values, target).statistic, abs=1e-14)


@pytest.mark.parametrize("ranked", [True, False])
@pytest.mark.parametrize("values", [[0.1] * 5, [0, -0.0, 0, 0, 0], [1, 2, 3, 4, np.inf]])
def test_constant_and_infinite_candidates_have_no_r(values, ranked):
    assert np.isnan(correlate(values, np.arange(5.0), ranked))
