import numpy as np
import pytest

from soilcube.engine.bench.selection import reference_rmsecv
from soilcube.engine.simulation import sample_spectra
from soilcube.models.selection.vissa import SubsetScorer, Vissa, draw_subsets, ordered_folds


@pytest.mark.parametrize(("samples", "bands"), [(23, 70), (61, 31)], ids=["samples", "bands"])
def test_rmsecv_equals_scikit_learns_in_either_space(samples, bands):
    _, spectra, target = sample_spectra(samples, bands, 1)
    folds = ordered_folds(target, np.arange(samples))
    subsets = np.random.default_rng(0).random((11, bands)) < 0.6
    subsets[0] = np.isin(np.arange(bands), [4])
    subsets[1] = np.isin(np.arange(bands), [2, 9, 20])
    subsets[7] = subsets[3]
    expected = [
        reference_rmsecv(spectra[own], target, folds, min(10, own.sum())) for own in subsets
    ]
    np.testing.assert_allclose(SubsetScorer(spectra, target, folds)(subsets), expected, rtol=1e-9)


def test_the_tenth_component_is_exact_on_collinear_bands():
    generator = np.random.default_rng(0)
    sources = generator.standard_normal((14, 80))
    spectra = generator.standard_normal((30, 14)) * np.geomspace(1, 1e-4, 14) @ sources
    target, folds = sources.sum(axis=0), np.arange(80) % 5
    expected = reference_rmsecv(spectra, target, folds)
    assert expected < reference_rmsecv(spectra, target, folds, 9)
    found = SubsetScorer(spectra, target, folds)(np.ones((1, 30), bool))
    assert found == pytest.approx([expected], rel=1e-7)


@pytest.mark.parametrize(("samples", "sources", "rank"), [(40, 3, 3), (5, 30, 3)])
def test_components_stop_at_the_rank(samples, sources, rank):
    generator = np.random.default_rng(2)
    spectra = generator.random((30, sources)) @ generator.random((sources, samples))
    target, folds = generator.random(samples), np.arange(samples) % 5
    found = SubsetScorer(spectra, target, folds)(np.ones((1, 30), bool))
    assert found == pytest.approx([reference_rmsecv(spectra, target, folds, rank)], rel=1e-7)


def test_constant_bands_predict_the_mean():
    target, folds = np.arange(10.0), np.arange(10) % 2
    found = SubsetScorer(np.ones((4, 10)), target, folds)(np.ones((1, 4), bool))
    assert found == pytest.approx([np.sqrt(np.mean((target - np.where(folds, 4, 5)) ** 2))])


def test_rows_are_dealt_in_order_of_the_target():
    target = np.array([6.0, 0, 5, 1, 4, 2, 3])
    for groups in (np.arange(7), np.zeros(7, int)):
        assert ordered_folds(target, groups).tolist() == [1, 0, 0, 1, 4, 2, 3]


def test_groups_stay_in_one_fold():
    groups = np.array([7, 3, 7, 9, 3, 9, 7])
    assert ordered_folds(np.array([0.0, 5, 9, 1, 5, 2, 0]), groups).tolist() == [
        1,
        2,
        1,
        0,
        2,
        0,
        1,
    ]


def test_each_band_is_drawn_exactly_as_often_as_its_weight_says():
    generator = np.random.default_rng(0)
    subsets = draw_subsets(np.array([1, 0, 0.5, 0.5, 0.12]), 100, generator)
    assert subsets.sum(axis=0).tolist() == [100, 0, 50, 50, 12]
    assert (subsets[:, 2] != subsets[:, 3]).any()
    assert draw_subsets(np.array([0.1, 0]), 20, generator).all(axis=1).sum() == 18


def test_planted_bands_are_found():
    generator = np.random.default_rng(3)
    spectra, planted = generator.standard_normal((60, 80)), [5, 17, 33, 48]
    target = spectra[planted].T @ [1, -1, 1, 1] + 0.3 * generator.standard_normal(80)
    bands, scores = Vissa().select(spectra, target, np.arange(80))
    assert set(planted) <= set(bands)
    assert len(bands) < 30
    assert scores[-1] < 0.35
    assert (np.diff(scores) < 0).all()


def test_enough_bands_are_left_for_an_index():
    spectra = np.random.default_rng(0).standard_normal((4, 200))
    target = spectra[2] + np.random.default_rng(1).standard_normal(200)
    kept = [Vissa(100, fewest=n).select(spectra, target, np.arange(200)).bands for n in (1, 4)]
    assert len(kept[0]) < 4 == len(kept[1])
