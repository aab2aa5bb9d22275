"""A linear function of the features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soilcube.kernels.dense import affine
from soilcube.models.regressors.base import Regressor, require


@dataclass(frozen=True, eq=False)
class Linear(Regressor):
    """`intercept` plus `coefficients` times the features less `centre`. A missing one adds 0."""

    kind = "linear"

    centre: NDArray[np.float64]
    coefficients: NDArray[np.float64]
    intercept: NDArray[np.float64]

    def predict(self, features: NDArray[np.float32]) -> NDArray[np.floating[Any]]:
        layer = affine(features, self.centre, self.coefficients[None], self.intercept.reshape(1))
        return np.asarray(layer[0])

    def check(self, features: int) -> None:
        require("centre", self.centre, np.float64, features)
        require("coefficients", self.coefficients, np.float64, features)
        require("intercept", self.intercept, np.float64)
