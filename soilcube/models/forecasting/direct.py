"""Linear regression, a forest or XGBoost for each horizon, on a window's features."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from soilcube.models.forecasting.inputs import Values, feature_tables, standardising
from soilcube.models.forecasting.parts import Arrays, Fitted, Part, Settings, prefixed, under
from soilcube.models.forecasting.records import TRAINING, Records, Windows
from soilcube.models.methods.boosting import fit_booster
from soilcube.models.methods.forest import fit_forest
from soilcube.models.regressors import KINDS
from soilcube.models.regressors.base import Regressor
from soilcube.models.regressors.linear import Linear

Learner = Callable[[NDArray[np.float32], Values, int], Regressor]

_RIDGE = 0.01
_FOREST = {"n_estimators": 64, "min_samples_leaf": 3, "max_features": 0.33, "max_samples": 0.33}
_BOOSTER = {
    "n_estimators": 200,
    "learning_rate": 0.03,
    "max_depth": 4,
    "subsample": 0.7,
    "colsample_bytree": 0.7,
    "tree_method": "hist",
}


@dataclass(frozen=True, eq=False)
class Direct(Part):
    kind = "direct"

    regressors: tuple[Regressor, ...]
    scales: Values
    """Each regressor's unit of change, so that no result depends on the unit of moisture."""

    def changes(self, windows: Windows) -> Values:
        found = []
        for regressor, table in zip(self.regressors, feature_tables(windows), strict=True):
            regressor.check(len(table))
            found.append(regressor.predict(table))
        return np.asarray(np.array(found) * self.scales[:, None])

    def arrays(self) -> Arrays:
        found = {"scales": self.scales, "kinds": np.array([r.kind for r in self.regressors])}
        for number, regressor in enumerate(self.regressors):
            found |= prefixed(number, regressor.arrays())
        return found

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        regressors = (KINDS[kind](**under(n, arrays)) for n, kind in enumerate(arrays["kinds"]))
        return cls(tuple(regressors), arrays["scales"])


def linear(features: NDArray[np.float32], target: Values, seed: int) -> Regressor:
    """Least squares, with a slight ridge since the features overlap."""
    centre, factor = standardising(features.astype(np.float64), 1)
    standard = np.nan_to_num((features - centre[:, None]) * factor[:, None])
    gram = standard @ standard.T + _RIDGE * len(target) * np.eye(len(features))
    return Linear(
        centre, np.linalg.solve(gram, standard @ target) * factor, np.array(target.mean())
    )


def forest(features: NDArray[np.float32], target: Values, seed: int) -> Regressor:
    return fit_forest(features, target, _FOREST, seed)[0]


def booster(features: NDArray[np.float32], target: Values, seed: int) -> Regressor:
    return fit_booster(features, target, _BOOSTER, seed)[0]


def fit_direct(
    learner: Learner, records: Records, settings: Settings, base: Fitted | None = None
) -> Fitted:
    """Learn the changes, or what `base` leaves of them."""
    base = base or Fitted()
    windows = records.windows(*TRAINING).thinned(settings.seed)
    regressors, scales = [], []
    for table, left in zip(
        feature_tables(windows), windows.changes - base.changes(windows), strict=True
    ):
        known = np.isfinite(left)
        scales.append(left[known].std() or 1.0)
        features = np.ascontiguousarray(table[:, known])
        regressors.append(learner(features, left[known] / scales[-1], settings.seed))
    return Fitted((*base.parts, Direct(tuple(regressors), np.array(scales))), base.report)
