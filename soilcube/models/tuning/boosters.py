"""XGBoost's learning rate, depth and number of trees, chosen by NRBO and cross-validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.models.methods.boosting import booster_parameters
from soilcube.models.parallel import Mapper, in_turn
from soilcube.models.tuning.nrbo import Floats, nrbo

Grid = Mapping[str, Sequence[float]]
"""The values that each parameter may take, ascending."""

# The bounds are the copper study's. A small change of rate is undone by a change in the number of
# trees, so rates half as large again lose little, and they let trials share their boosting runs.
GRID: Grid = {
    "learning_rate": (0.03, 0.045, 0.067, 0.1),
    "n_estimators": range(100, 1001, 20),
    "max_depth": range(3, 11),
}
STUDY_GRID: Grid = {
    **GRID,
    "learning_rate": [thousandths / 1000 for thousandths in range(30, 101)],
    "n_estimators": range(100, 1001),
}

STALL = 100
_LEAST_GAIN = 0.001
_TREES_BETWEEN_CHECKS = 20


class Score(NamedTuple):
    rmse: float
    trees: int
    """Fewer than were asked for, if the run stalled."""


@dataclass(frozen=True, eq=False)
class BoosterScorer:
    """XGBoost's pooled held-out RMSE on (feature, sample) values.

    One boosting run scores each of `sizes` trees on its way. With `stall`, it goes on to the last
    of them, unless that many trees in a row bring no gain.
    """

    features: NDArray[np.float32]
    target: Floats
    folds: NDArray[np.intp]
    seed: int = 0
    sizes: Sequence[float] = ()
    stall: int | None = None

    def __call__(self, parameters: Mapping[str, Any]) -> dict[int, Score]:
        """Scores by the number of trees."""
        import xgboost

        arguments, rounds = booster_parameters(parameters, self.seed)
        # The folds take turns, and would otherwise draw from one stream of random numbers.
        arguments["seed_per_iteration"] = True
        runs = []
        for fold in np.unique(self.folds):
            held = self.folds == fold
            training, held_out = (
                xgboost.DMatrix(self.features.T[rows], self.target[rows], nthread=1)
                for rows in (~held, held)
            )
            # A booster keeps its predictions for these tables, and adds only new trees to them.
            booster = xgboost.Booster(arguments, [training, held_out])
            runs.append((booster, training, held_out, held))

        sizes = sorted({rounds, *(int(n) for n in self.sizes if self.stall or n < rounds)})
        stops = sorted({*sizes, *range(_TREES_BETWEEN_CHECKS, sizes[0], _TREES_BETWEEN_CHECKS)})
        predicted, scores = np.empty(len(self.target)), {}
        last, best = Score(np.inf, 0), Score(np.inf, 0)
        for stop in stops:
            if not (self.stall and last.trees >= max(best.trees + self.stall, sizes[0])):
                for booster, training, held_out, held in runs:
                    for number in range(last.trees, stop):
                        booster.update(training, number)
                    predicted[held] = booster.predict(held_out, validate_features=False)
                last = Score(float(np.sqrt(np.mean((predicted - self.target) ** 2))), stop)
                best = last if last.rmse < (1 - _LEAST_GAIN) * best.rmse else best
            scores[stop] = last
        return scores


class Tuner:
    """Searches `grid`, with the other parameters `fixed`. Trials share their boosting runs."""

    def __init__(self, scorer: BoosterScorer, fixed: Mapping[str, Any], grid: Grid) -> None:
        self._scorer, self._fixed, self._grid = scorer, fixed, grid
        self._runs: dict[str, dict[int, Score]] = {}
        self.trials: list[dict[str, Any]] = []
        """The parameters of each, in order."""

    def run(self, mapper: Mapper = in_turn, **search: Any) -> dict[str, Any]:
        """A report, with the best values under `chosen`. `search` goes to `nrbo`."""

        def objective(point: Floats) -> float:
            self.trials.append(self._parameters(point))
            return self._score(self.trials[-1]).rmse

        def foresee(points: Floats) -> None:
            wanted = {_run_name(each): each for each in map(self._parameters, points)}
            self._runs.update(zip(wanted, mapper(self._scorer, [*wanted.values()]), strict=True))

        lower, upper = ([values[end] for values in self._grid.values()] for end in (0, -1))
        found = nrbo(objective, lower, upper, foresee=foresee, **search)
        best = self._parameters(found.point)
        best["n_estimators"] = self._score(best).trees
        return {
            "chosen": {name: best[name] for name in self._grid},
            "rmse": found.value,
            "generations": found.generations,
            "trials": found.evaluations,
        }

    def _parameters(self, point: Floats) -> dict[str, Any]:
        return dict(self._fixed) | {
            name: values[int(np.abs(np.subtract(values, place)).argmin())]
            for (name, values), place in zip(self._grid.items(), point, strict=True)
        }

    def _score(self, parameters: Mapping[str, Any]) -> Score:
        name, trees = _run_name(parameters), parameters["n_estimators"]
        if trees not in self._runs.get(name, ()):
            self._runs[name] = self._scorer(parameters)
        return self._runs[name][trees]


def _run_name(parameters: Mapping[str, Any]) -> str:
    return repr({**parameters, "n_estimators": None})
