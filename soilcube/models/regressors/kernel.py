"""Kernel ridge regression, which is also the mean of a Gaussian process."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.dense import affine
from soilcube.kernels.matern import Expansion, lay_out, sum_kernels
from soilcube.models.regressors.base import Regressor, require


@dataclass(frozen=True, eq=False)
class KernelRidge(Regressor):
    """`intercept` plus `weights` times (1 + r) exp(-r), with r the distance to each of `samples`.

    Features are centred and scaled, then projected if `projection` has rows. A missing one counts
    as its centre.
    """

    kind = "kernel"

    centre: NDArray[np.float64]
    scale: NDArray[np.float64]
    projection: NDArray[np.float64]
    samples: NDArray[np.float64]
    weights: NDArray[np.float64]
    intercept: NDArray[np.float64]

    @cached_property
    def _expansion(self) -> Expansion:
        if count := len(self.projection):
            return lay_out(np.zeros(count), np.ones(count), self.samples, self.weights)
        return lay_out(self.centre, self.scale, self.samples, self.weights)

    def predict(self, features: NDArray[np.float32]) -> NDArray[np.floating[Any]]:
        if count := len(self.projection):
            matrix = (self.projection * self.scale).astype(np.float32)
            features = affine(features, self.centre.astype(np.float32), matrix, np.zeros(count))
        level = self.intercept + self.weights.sum()
        return np.asarray(level + sum_kernels(self._expansion, features))

    def check(self, features: int) -> None:
        count = self.weights.size
        require("centre", self.centre, np.float64, features)
        require("scale", self.scale, np.float64, features)
        require("projection", self.projection, np.float64, len(self.projection), features)
        require("samples", self.samples, np.float64, count, len(self.projection) or features)
        require("weights", self.weights, np.float64, count)
        require("intercept", self.intercept, np.float64)
