from functools import reduce
from operator import add

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from soilcube.models.spatial.components import Components, Moments, quantile_breaks, varimax
from soilcube.models.spatial.fuzzy import FuzzyClasses
from soilcube.models.spatial.likelihoods import stated_evidence


def layers(count=6000):
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(3, count))
    mixed = (
        np.repeat(factors, [4, 3, 2], axis=0)
        + 0.3 * factors[0]
        + generator.normal(0, 0.5, (9, count))
    )
    return (mixed * np.geomspace(0.01, 100, 9)[:, None] + 300).astype(np.float32)


def test_merged_moments_are_those_of_all_pixels():
    values = layers()
    values[2, :700] = np.nan
    merged = reduce(add, map(Moments.of, np.array_split(values, 11, axis=1)))
    assert merged.count == 5300
    assert_allclose(merged.products / 5299, np.cov(values[:, 700:]), rtol=1e-8)


def test_components_are_uncorrelated_and_weighted_by_their_eigenvalues():
    values = layers()
    components = Components.of(Moments.of(values))
    eigenvalues = np.linalg.eigvalsh(np.corrcoef(values))[::-1]
    assert_allclose(components.weights, eigenvalues[:3] / eigenvalues[:3].sum())
    scores = components.scores(values)
    assert_allclose(np.cov(scores), np.eye(3), atol=1e-9)
    breaks = quantile_breaks(components.histogram(values), 10)
    assert_allclose(breaks, np.quantile(scores, np.arange(1, 10) / 10, axis=1).T, atol=0.005)


def test_varimax_maximises_kaisers_criterion():
    loadings = np.random.default_rng(1).normal(size=(9, 3))

    def criterion(rotated):
        return (rotated**2 / (rotated**2).sum(axis=1, keepdims=True)).var(axis=0).sum()

    def turned(vector):
        return -criterion(loadings @ Rotation.from_rotvec(vector).as_matrix())

    best = min(minimize(turned, start).fun for start in np.eye(3))
    found = varimax(loadings)
    assert_allclose(criterion(found), -best, atol=1e-7)
    assert_allclose(found @ found.T, loadings @ loadings.T, atol=1e-12)


def test_fuzzy_matrices_count_classes_within_groups():
    one = Components(np.zeros(1), np.ones((1, 1)), np.ones(1))
    soft = np.array([[0.5, 9.5]], np.float32)
    classes = FuzzyClasses(one, np.arange(1.0, 10)[None], np.zeros((2, 2)), soft)
    values = np.linspace(0, 1, 200)
    covariates = (10 * values[None]).astype(np.float32)
    _, matrices = classes.matrices(covariates, values)
    assert_allclose(matrices[0], (20 * np.eye(10) + 0.1) / 21)
    points = classes.soft_points(covariates, values)
    assert points.probabilities.argmax(axis=1).tolist() == [0, 9]
    assert_allclose(points.edges[0], np.linspace(0, 1, 11))


def test_a_maps_evidence_times_the_prior_is_the_map():
    mean, variance = np.array([1.0, 7.0]), np.array([0.5, 2.0])
    value, precision = stated_evidence(mean, variance, 3.0, 4.0)
    assert_allclose(1 / (precision + 1 / 4), variance)
    assert_allclose((value * precision + 3 / 4) * variance, mean)
