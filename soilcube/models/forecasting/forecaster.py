"""The chosen model for each horizon, with its interval."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from soilcube.models.forecasting.inputs import Values
from soilcube.models.forecasting.parts import Fitted
from soilcube.models.forecasting.records import Windows
from soilcube.models.validation.conformal import half_width

# A storm is as likely after a still spell as at any time, so the errors' scale has a floor.
_CALM_SHARE = 0.2
_NORMAL_90 = 1.645


class Spread(NamedTuple):
    """Errors are taken to grow with `calm` plus the unrest, by factors found on validation data."""

    calm: float
    half_width: float
    sd: float
    widest: float
    """The largest error seen. After a storm, the unrest alone would give absurd widths."""

    @classmethod
    def of(cls, errors: Values, unrest: Values) -> Spread:
        calm = _CALM_SHARE * float(unrest.mean()) or 1.0
        scale = calm + unrest
        sd = np.sqrt(np.mean(errors**2) / np.mean(scale**2))
        return cls(calm, half_width(errors / scale), float(sd), float(np.abs(errors).max()))


def unrest_of(windows: Windows, changes: Values) -> Values:
    """(horizon, origin): the predicted change's size, plus how far the soil has been moving."""
    pace = [
        np.abs(np.diff(batch.moisture)).sum(axis=1) / np.maximum(batch.inside.sum(axis=1) - 1, 1)
        for batch in windows.batches()
    ]
    drift = np.outer(np.sqrt(windows.layout.horizons), np.concatenate(pace))
    return np.asarray(np.abs(changes) + drift)


class Forecasts(NamedTuple):
    """Each is (horizon, origin)."""

    prediction: Values
    lower: Values
    upper: Values
    sd: Values


@dataclass(frozen=True, eq=False)
class Forecaster:
    """`chosen` and `spreads` have an entry for each horizon."""

    models: dict[str, Fitted]
    chosen: tuple[str, ...]
    spreads: tuple[Spread, ...]
    never_negative: bool

    def readings(self, windows: Windows, changes: Values) -> Values:
        return np.maximum(windows.level + changes, 0 if self.never_negative else -np.inf)

    def forecast(self, windows: Windows) -> Forecasts:
        found = {name: self.models[name].changes(windows) for name in set(self.chosen)}
        changes = np.array([found[name][number] for number, name in enumerate(self.chosen)])
        calm, factor, sd, widest = np.array(self.spreads).T[..., None]
        scale = calm + unrest_of(windows, changes)
        width = np.minimum(factor * scale, widest)
        moves = changes, changes - width, changes + width
        prediction, lower, upper = (self.readings(windows, move) for move in moves)
        return Forecasts(prediction, lower, upper, np.minimum(sd * scale, widest / _NORMAL_90))
