"""Band selection by the variable iterative space shrinkage approach (VISSA) of Deng and others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.pls import Floats, Fold, squared_errors
from soilcube.models.validation.folds import FOLDS

# The 50 best of 1,000 give a band's weight to within 0.07, in a fifth of the published time.
SUBMODELS = 1000
PUBLISHED_SUBMODELS = 5000
COMPONENTS = 10
ONE_KEPT_IN = 20
_MOST_PASSES = 200
_MOST_ROUNDS = 100


class Selection(NamedTuple):
    bands: NDArray[np.intp]
    """Positions, ascending."""
    scores: list[float]
    """For each round that was accepted, the mean RMSECV of its best sub-models."""


def ordered_folds(target: Floats, groups: NDArray[np.intp]) -> NDArray[np.intp]:
    """Each row's fold. Groups are dealt in order of their mean target, or rows if there is one."""
    labels = groups if np.ptp(groups) else np.arange(len(groups))
    _, which, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    order = np.argsort(np.bincount(which, target) / sizes, kind="stable")
    return np.argsort(order)[which] % FOLDS


class SubsetScorer:
    """The RMSECV of PLS on subsets of (band, sample) spectra, at each one's best size."""

    def __init__(
        self, spectra: Floats, target: Floats, folds: NDArray[np.intp], components: int = COMPONENTS
    ) -> None:
        self._folds = [Fold.of(spectra, target, folds == fold) for fold in np.unique(folds)]
        self._samples = len(target)
        self._components = components

    def __call__(self, subsets: NDArray[np.bool_]) -> Floats:
        """For (subset, band) masks."""
        # As weights settle, most sub-models repeat another.
        packed = np.ascontiguousarray(np.packbits(subsets, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, distinct, which = np.unique(keys, return_index=True, return_inverse=True)
        components = min(self._components, int(subsets.sum(axis=1).max()))
        errors = [squared_errors(subsets[distinct], components, fold) for fold in self._folds]
        return np.asarray(np.sqrt(np.sum(errors, axis=0).min(axis=0) / self._samples)[which])


def draw_subsets(weights: Floats, count: int, generator: np.random.Generator) -> NDArray[np.bool_]:
    """(subset, band) masks that hold each band in the share `weights` of them. None is empty."""
    columns = np.arange(count) < np.floor(count * weights + 0.5)[:, None]
    open_bands = (weights > 0) & (weights < 1)
    columns[open_bands] = generator.permuted(columns[open_bands], axis=1)
    columns[:, ~columns.any(axis=0)] = True
    return columns.T


@dataclass(frozen=True)
class Vissa:
    """A round that would leave under `fewest` bands is not taken."""

    submodels: int = SUBMODELS
    components: int = COMPONENTS
    fewest: int = 1
    seed: int = 0

    def select(self, spectra: Floats, target: Floats, groups: NDArray[np.intp]) -> Selection:
        """From (band, sample) spectra."""
        scorer = SubsetScorer(spectra, target, ordered_folds(target, groups), self.components)
        generator = np.random.default_rng(self.seed)
        surviving = np.ones(len(spectra), np.bool_)
        scores: list[float] = []
        for _ in range(_MOST_ROUNDS):
            subset, score = self._round(scorer, surviving, generator)
            if subset.sum() < self.fewest or (scores and score >= scores[-1]):
                break
            surviving = subset
            scores.append(score)
        return Selection(np.flatnonzero(surviving), scores)

    def _round(
        self,
        scorer: SubsetScorer,
        surviving: NDArray[np.bool_],
        generator: np.random.Generator,
    ) -> tuple[NDArray[np.bool_], float]:
        """The last pass's best subset, and the mean RMSECV of the subsets that it kept."""
        weights = np.full(surviving.sum(), 0.5)
        subsets = np.zeros((self.submodels, len(surviving)), np.bool_)
        score = np.inf
        for _ in range(_MOST_PASSES):
            subsets[:, surviving] = draw_subsets(weights, self.submodels, generator)
            errors = scorer(subsets)
            kept = np.argsort(errors, kind="stable")[: self.submodels // ONE_KEPT_IN]
            weights = subsets[kept][:, surviving].mean(axis=0)
            previous, score = score, float(errors[kept].mean())
            if score >= previous:
                break
        return subsets[kept[0]], score
