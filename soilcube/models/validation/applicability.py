"""The area of applicability of Meyer and Pebesma (2021)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.neighbours import within


@dataclass(frozen=True, eq=False)
class Applicability:
    """Where pixels are as close to the samples as held-out samples were to their training rows."""

    weights: NDArray[np.float32]
    """Each feature's importance over its standard deviation."""
    samples: NDArray[np.float32]
    """(sample, feature), weighted."""
    radius: float

    @classmethod
    def fit(
        cls, features: NDArray[np.float32], importance: NDArray[np.float64], folds: NDArray[np.intp]
    ) -> Applicability:
        from scipy.spatial.distance import cdist

        complete = np.isfinite(features).all(axis=0)
        features, folds = features[:, complete], folds[complete]
        deviation = features.std(axis=1, dtype=np.float64)
        shares = importance / importance.sum() if importance.sum() > 0 else np.ones(len(features))
        weights = (shares / np.where(deviation > 0, deviation, np.inf)).astype(np.float32)
        samples = np.ascontiguousarray(features.T * weights)
        nearest = np.concatenate(
            [
                cdist(samples[folds == fold], samples[folds != fold]).min(axis=1)
                for fold in np.unique(folds)
            ]
        )
        lower, upper = np.quantile(nearest, [0.25, 0.75])
        return cls(weights, samples, float(min(upper + 1.5 * (upper - lower), nearest.max())))

    def contains(self, features: NDArray[np.float32]) -> NDArray[np.bool_]:
        return within(features, self.weights, self.samples, self.radius)
