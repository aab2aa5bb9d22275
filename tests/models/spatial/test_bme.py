import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal, norm, truncnorm

from soilcube.models.spatial.field import Field, SoftPoints
from soilcube.models.spatial.sites import Sites
from soilcube.models.spatial.variogram import Variogram


def covariance(left, right, nugget, length):
    distance = cdist(left.T, right.T)
    return np.exp(-3 * distance / length) + nugget * (distance == 0)


@pytest.mark.parametrize(
    ("hard", "soft", "wanted"),
    [
        (1, 1, (0.722993, 0.661789, 0.722664)),
        (1, 2, (0.344133, 0.582862, 0.343876)),
        (0, 1, (0.245495, 0.799288, 0.244968)),
    ],
)
def test_bmelibs_cases_match_quadrature(hard, soft, wanted):
    edges = np.array([[0.1, 0.3, 0.7, 1.1], [0.1, 0.3, 0.3, 0.3]])[:soft]
    shares = np.array([[0.2, 0.6, 0.2], [1.0, 0, 0]])[:soft]
    points = SoftPoints.histograms(np.array([[1, 0.1], [0.9, 0.2]])[:, :soft], edges, shares)
    field = Field(
        Variogram("exponential", 0.05, 1, 3),
        np.zeros((2, hard)),
        np.full(hard, 1.4),
        4,
        soft=points,
    )
    found = field.posterior(Sites.at(np.full((2, 1), 0.5)))
    assert_allclose(np.r_[found.mean, found.variance, found.mode], wanted, atol=1e-5)


@pytest.mark.parametrize("soft", [0, 6])
def test_gaussian_soft_data_are_simple_kriging_with_errors(soft):
    generator = np.random.default_rng(0)
    places, targets = generator.random((2, 9 + soft)), generator.random((2, 20))
    values, errors = generator.normal(3, 1, 9 + soft), np.r_[np.zeros(9), generator.random(soft)]
    points = SoftPoints(places[:, 9:], values[9:], errors[9:]) if soft else None
    field = Field(
        Variogram("exponential", 0.1, 1, 0.8), places[:, :9], values[:9], 9, 3.0, None, points, 6
    )
    found = field.posterior(Sites.at(targets))
    across = covariance(places, targets, 0.1, 0.8)
    weights = np.linalg.solve(covariance(places, places, 0.1, 0.8) + np.diag(errors), across)
    assert_allclose(found.mean, 3 + (values - 3) @ weights, atol=1e-10)
    assert_allclose(found.variance, 1.1 - (weights * across).sum(axis=0), atol=1e-10)


def by_quadrature(places, hard_values, edges, shares, target, nugget, length, evidence):
    """The posterior density on a grid, from a Gauss-Legendre rule in each bin of each histogram."""
    hard, (nodes, weights) = len(hard_values), np.polynomial.legendre.leggauss(8)
    axes = [(ends[:-1, None] + np.diff(ends)[:, None] * (nodes + 1) / 2).ravel() for ends in edges]
    used = [np.repeat(part > 0, 8) for part in shares]
    values = np.stack(
        np.meshgrid(*(a[u] for a, u in zip(axes, used, strict=True)), indexing="ij"), -1
    )
    masses = np.meshgrid(
        *(np.outer(p, weights).ravel()[u] for p, u in zip(shares, used, strict=True)), indexing="ij"
    )
    every = np.hstack([np.tile(hard_values, (masses[0].size, 1)), values.reshape(-1, len(edges))])
    joint, across = (
        covariance(places, places, nugget, length),
        covariance(places, target, nugget, length)[:, 0],
    )
    log_prior = multivariate_normal(np.zeros(hard + len(edges)), joint).logpdf(every)
    mass = np.prod(masses, axis=0).ravel() * np.exp(log_prior - log_prior.max())
    lambdas, grid = np.linalg.solve(joint, across), np.linspace(-7, 7, 1401)
    # The components' means are gathered on the grid, and then blurred by their common variance.
    gathered = np.histogram(every @ lambdas, 1401, (-7.005, 7.005), weights=mass)[0]
    density = np.convolve(
        gathered, norm.pdf(grid, 0, np.sqrt(1 + nugget - lambdas @ across)), "same"
    )
    density *= np.exp(-0.5 * evidence[1] * (grid - evidence[0]) ** 2)
    return grid, density / density.sum()


@pytest.mark.parametrize("seed", range(40))
def test_random_neighbourhoods_match_quadrature(seed):
    generator = np.random.default_rng(seed)
    hard, soft = generator.integers(0, 6), generator.integers(1, 4)
    places, length = generator.random((2, hard + soft)), generator.uniform(0.7, 6)
    nugget, target = (
        generator.choice([0.02, 0.2]),
        places[:, -1:] + generator.normal(0, 0.1, (2, 1)),
    )
    truth = np.linalg.cholesky(covariance(places, places, nugget, length)) @ generator.normal(
        size=hard + soft
    )
    edges = truth[hard:, None] + generator.normal(0, 0.5, (soft, 1)) + np.linspace(-1.5, 1.5, 6)
    shares = generator.dirichlet(np.ones(5), soft)
    shares[:: 1 + seed % 2, 1:4] = 0  # Two peaks, with nothing between.
    evidence = np.array([truth[-1] + 0.5, 2.0 * (seed % 3 == 0)])
    points = SoftPoints.histograms(places[:, hard:], edges, shares)
    field = Field(
        Variogram("exponential", nugget, 1, length), places[:, :hard], truth[:hard], 9, soft=points
    )
    found = field.posterior(Sites.at(target), evidence=evidence[:, None])

    grid, density = by_quadrature(
        places, truth[:hard], edges, shares, target, nugget, length, evidence
    )
    mean = density @ grid
    deviation = np.sqrt(density @ (grid - mean) ** 2)
    assert_allclose(
        np.r_[found.mean, np.sqrt(found.variance)], [mean, deviation], atol=0.02 * deviation
    )
    ends = np.interp([0.05, 0.95], density.cumsum() - density / 2, grid)
    assert_allclose(np.r_[found.lower, found.upper], ends, atol=0.06 * deviation)
    assert np.interp(found.mode[0], grid, density) > 0.98 * density.max()


def test_a_site_on_a_datum_takes_that_datum():
    places = np.array([[0.0, 50], [0, 0]])
    points = SoftPoints.histograms(places[:, 1:], np.array([[0.2, 0.6]]), np.ones((1, 1)))
    found = Field(
        Variogram("spherical", 0.1, 1, 3), places[:, :1], np.array([1.4]), 1, soft=points
    ).posterior(Sites.at(places))
    marginal = truncnorm(0.2 / 1.1**0.5, 0.6 / 1.1**0.5, scale=1.1**0.5)
    assert_allclose(
        [found.mean, found.variance], [[1.4, marginal.mean()], [0, marginal.var()]], atol=1e-5
    )


def test_an_interval_far_out_in_the_prior_is_still_obeyed():
    places = np.array([[0.0, 0.01], [0, 0]])
    points = SoftPoints.histograms(places[:, 1:], np.array([[50.0, 51]]), np.ones((1, 1)))
    field = Field(Variogram("exponential", 0, 1, 3), places[:, :1], np.zeros(1), 1, soft=points)
    assert_allclose(field.posterior(Sites.at(places[:, 1:])).mean, 50, atol=0.01)


def test_the_snow_loads_match_bmemapping_under_its_convention(real_data):
    folder = real_data / "points/bme_snowload"
    table, wanted = (
        pd.read_csv(folder / name) for name in ("utah.csv", "ref_utah_predictions.csv")
    )
    places, edges = (
        table[["latitude", "longitude"]].to_numpy().T,
        table[["lower", "upper"]].to_numpy()[67:227],
    )
    points = SoftPoints.histograms(places[:, 67:227], edges, np.ones((160, 1)))
    variogram, values = (
        Variogram("exponential", 0.0953, 0.3639, 1.0787),
        table["hard"].to_numpy()[:67],
    )
    field = Field(
        variogram, places[:, :67], values, 5, 0.0, None, points, 5, soft_noise=points.variance
    )
    found = field.posterior(Sites.at(places[:, 227:]))
    assert_allclose([found.mean, found.variance], wanted[["mean", "variance"]].T, atol=0.004)
