"""PLSR and kernel ridge on whole spectra. Each tries all its settings on one split at once."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from sklearn.cross_decomposition import PLSRegression
from sklearn.utils.extmath import randomized_svd

from soilcube.models.regressors.base import Regressor
from soilcube.models.regressors.kernel import KernelRidge
from soilcube.models.regressors.linear import Linear

Floats = NDArray[np.float64]

SPACES = ("bands", "pca", "pls")
PLS_COMPONENTS = tuple(range(1, 26))
LENGTH_SCALES = (10.0, 2.0, 0.5)
"""In median distances between samples."""
ALPHAS = (10.0, 1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
_PCA_DIMENSIONS = 32
_PLS_DIMENSIONS = 12


class Fitted(NamedTuple):
    regressor: Regressor
    importance: Floats


class Rows:
    """Training rows, standardised, with the decompositions that learners share."""

    def __init__(self, features: NDArray[np.float32], target: Floats, components: int) -> None:
        """`features` are (feature, sample). PLS is taken to `components`, or to its rank."""
        values = np.ma.masked_invalid(features.astype(np.float64))
        self.centre: Floats = values.mean(axis=1).filled(0.0)
        deviation = values.std(axis=1).filled(0.0)
        # A band that varies only by float32's rounding is constant.
        self.scale: Floats = 1 / np.where(deviation > 1e-6 * np.abs(self.centre), deviation, np.inf)
        self.values = self.standardise(features)
        self.mean, self.target = target.mean(), target - target.mean()
        self._components = components

    def standardise(self, features: NDArray[np.float32]) -> Floats:
        return np.nan_to_num((features.T - self.centre) * self.scale)

    @cached_property
    def pls(self) -> tuple[Floats, Floats]:
        """Rotations as (component, feature), and each component's coefficient."""
        count = min(self._components, len(self.values) - 1, int((self.scale > 0).sum()))
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # Components past the rank are dropped below.
            try:
                fit = PLSRegression(count, scale=False).fit(self.values, self.target)
            except ValueError:  # The rank ran out, so exactly that a component is NaN.
                self._components = count // 2
                return self.pls if count > 1 else (np.zeros((1, len(self.scale))), np.zeros(1))
        sizes = np.linalg.norm(fit.x_scores_, axis=0)
        sound = max(int(np.cumprod(sizes > 1e-6 * sizes[0]).sum()), 1)
        return fit.x_rotations_.T[:sound], fit.y_loadings_[0, :sound]

    def projection(self, space: str) -> Floats:
        """Directions in which distance is measured; none for the bands themselves.

        Each is scaled so that its spread is the root of its own, which lets faint features count.
        """
        if space == "bands":
            return np.empty((0, len(self.scale)))
        if space == "pls":
            directions = self.pls[0][:_PLS_DIMENSIONS]
        else:
            directions = randomized_svd(self.values, _PCA_DIMENSIONS, random_state=0)[2]
        spread = np.linalg.norm(self.values @ directions.T, axis=0)
        # Past the rows' rank a spread is only rounding, and would put every new row far away.
        sound = spread > 1e-6 * spread.max()
        return np.asarray(directions / np.sqrt(np.where(sound, spread, np.inf))[:, None])


@dataclass(frozen=True)
class Pls:
    name = "PLSR"
    n_components: Sequence[int] = PLS_COMPONENTS

    @property
    def settings(self) -> list[dict[str, float]]:
        return [{"n_components": count} for count in self.n_components]

    def trial(self, rows: Rows, held_out: Floats) -> Iterator[Floats]:
        """Predictions for standardised rows, under each of `settings` in turn."""
        for number in range(len(self.n_components)):
            yield rows.mean + held_out @ self._coefficients(rows, number)

    def fit(self, rows: Rows, number: int) -> Fitted:
        weights = self._coefficients(rows, number)
        return Fitted(Linear(rows.centre, weights * rows.scale, np.array(rows.mean)), abs(weights))

    def _coefficients(self, rows: Rows, number: int) -> Floats:
        rotations, loadings = (part[: self.n_components[number]] for part in rows.pls)
        return np.asarray(loadings @ rotations)


@dataclass(frozen=True)
class Kernel:
    space: str
    length_scale: Sequence[float] = LENGTH_SCALES
    alpha: Sequence[float] = ALPHAS

    @property
    def name(self) -> str:
        return (
            f"kernel on {self.space if self.space == 'bands' else self.space.upper() + ' scores'}"
        )

    @property
    def settings(self) -> list[dict[str, float]]:
        return [{"length_scale": s, "alpha": a} for s in self.length_scale for a in self.alpha]

    def trial(self, rows: Rows, held_out: Floats) -> Iterator[Floats]:
        projection, samples, distances, unit = self._geometry(rows)
        across = _distances(_project(held_out, projection), samples)
        for length in self.length_scale:
            gram, cross = _matern(distances / (unit * length)), _matern(across / (unit * length))
            for alpha in self.alpha:
                yield rows.mean + cross @ _solve(gram, alpha, rows.target)

    def fit(self, rows: Rows, number: int) -> Fitted:
        projection, samples, distances, unit = self._geometry(rows)
        chosen = self.settings[number]
        length = unit * chosen["length_scale"]
        weights = _solve(_matern(distances / length), chosen["alpha"], rows.target)
        arrays = (rows.centre, rows.scale / length, projection, samples / length, weights)
        regressor = KernelRidge(*map(np.ascontiguousarray, arrays), np.array(rows.mean))  # type: ignore[call-arg]
        reach = np.linalg.norm(projection, axis=0) if len(projection) else np.sign(rows.scale)
        return Fitted(regressor, reach)

    def _geometry(self, rows: Rows) -> tuple[Floats, Floats, Floats, float]:
        projection = rows.projection(self.space)
        samples = _project(rows.values, projection)
        distances = _distances(samples, samples)
        apart = distances[distances > 1e-6 * distances.max()]
        return projection, samples, distances, float(np.median(apart)) if apart.size else 1.0


Learner = Pls | Kernel


def _project(values: Floats, projection: Floats) -> Floats:
    return values @ projection.T if len(projection) else values


def _distances(left: Floats, right: Floats) -> Floats:
    squares = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)))


def _matern(distances: Floats) -> Floats:
    return np.asarray((1 + distances) * np.exp(-distances))


def _solve(gram: Floats, alpha: float, target: Floats) -> Floats:
    ridged = gram.copy()
    ridged.flat[:: len(gram) + 1] += alpha
    factor = cho_factor(ridged.T, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, target, check_finite=False))
