"""Fit models on the training part, and choose among them on the validation part."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from soilcube.models.forecasting.candidates import NETWORKS, PERSISTENCE, Fits, fit_twice
from soilcube.models.forecasting.forecaster import Forecaster, Spread, unrest_of
from soilcube.models.forecasting.inputs import Values
from soilcube.models.forecasting.parts import Settings
from soilcube.models.forecasting.records import (
    FITTING,
    TEST,
    TRAINING,
    TUNING,
    VALIDATION,
    Records,
    Windows,
)
from soilcube.models.forecasting.skill import diebold_mariano
from soilcube.models.parallel import Mapper

_LEVEL = 0.05
_FEWEST = 10
_PART_NAMES: dict[tuple[int, ...], str] = {
    TRAINING: "the training part",
    (VALIDATION,): "the validation part",
    (TEST,): "the test part",
    (FITTING,): "the start of the training part, where networks are fitted,",
    (TUNING,): "the end of the training part, where networks are tuned,",
}


def shortage(
    records: Records,
    names: Sequence[str],
    parts: Sequence[tuple[int, ...]] = (TRAINING, (VALIDATION,), (TEST,)),
) -> str | None:
    """A clause that says which part is too short for these models, if any is."""
    for part in (*parts, *([(FITTING,), (TUNING,)] if set(names) & set(NETWORKS) else [])):
        if (count := records.fewest_checks(*part)) < _FEWEST:
            return (
                f"{_PART_NAMES[part]} has {count} forecasts of {max(records.layout.horizons)} "
                f"steps with no gap on the way, and needs {_FEWEST}"
            )
    return None


def fit_models(
    groups: Sequence[Records], names: Sequence[str], settings: Settings, mapper: Mapper
) -> list[dict[str, Fits]]:
    """Each named model for each group of records."""
    # The slowest models are named last, and should start first.
    tasks = [(group, name) for name in reversed(names) for group in range(len(groups))]
    fitted = dict(zip(tasks, mapper(partial(_fit, groups, settings), tasks), strict=True))
    return [{name: fitted[group, name] for name in names} for group in range(len(groups))]


def _fit(groups: Sequence[Records], settings: Settings, task: tuple[int, str]) -> Fits:
    return fit_twice(task[1], groups[task[0]], settings)


def beats_persistence(windows: Windows, number: int, changes: Values) -> bool:
    """Whether changes at one horizon are significantly better, and better early and late alike.

    The test alone would pass a model that suits one season and harms the next.
    """
    known = np.isfinite(windows.changes[number])
    truth, steps = windows.changes[number, known], windows.seconds[known] // windows.layout.step
    errors = changes[known] - truth
    found = diebold_mariano(errors, truth, steps, windows.layout.horizons[number])
    gains = np.bincount(steps > np.median(steps), truth**2 - errors**2, minlength=2)
    return bool(found.p < _LEVEL and not found.overlap_ignored and (gains > 0).all())


def choose(records: Records, models: dict[str, Fits]) -> Forecaster:
    """At each horizon, the best of the models that beat persistence, or else persistence."""
    windows = records.windows(VALIDATION)
    found = {name: fits.trial.changes(windows) for name, fits in models.items()}
    losses = {name: np.nansum((c - windows.changes) ** 2, axis=1) for name, c in found.items()}
    chosen = []
    for number in range(len(records.layout.horizons)):
        passed = {
            name: losses[name][number]
            for name in models
            if beats_persistence(windows, number, found[name][number])
        }
        chosen.append(min(passed, key=passed.__getitem__, default=PERSISTENCE))
    changes = np.array([found[name][number] for number, name in enumerate(chosen)])
    spreads = [
        Spread.of(errors[np.isfinite(errors)], unrest[np.isfinite(errors)])
        for errors, unrest in zip(
            changes - windows.changes, unrest_of(windows, changes), strict=True
        )
    ]
    negative = (records.moisture[records.part < TEST] < 0).any()
    final = {name: fits.final for name, fits in models.items()}
    return Forecaster(final, tuple(chosen), tuple(spreads), not negative)
