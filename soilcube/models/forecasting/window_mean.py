"""The forecasting study's baseline: the mean of the last readings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from soilcube.models.forecasting.inputs import Values
from soilcube.models.forecasting.parts import Fitted, Part, Settings
from soilcube.models.forecasting.records import TRAINING, Records, Windows

_LONGEST = 36


@dataclass(frozen=True, eq=False)
class WindowMean(Part):
    kind = "window-mean"

    lengths: NDArray[np.int64]
    """For each horizon. A length of 1 is persistence."""

    def changes(self, windows: Windows) -> Values:
        return _every_length(windows)[self.lengths - 1]


def _every_length(windows: Windows) -> Values:
    inside = windows.inside.T[::-1][:_LONGEST]
    offsets = (windows.moisture.T[::-1][:_LONGEST] - windows.level) * inside
    return np.asarray(offsets.cumsum(axis=0) / inside.cumsum(axis=0))


def fit_window_mean(records: Records, settings: Settings) -> Fitted:
    windows = records.windows(*TRAINING).thinned(settings.seed)
    means = _every_length(windows)
    lengths = [1 + int(np.nansum((means - c) ** 2, axis=1).argmin()) for c in windows.changes]
    return Fitted((WindowMean(np.array(lengths, np.int64)),), {"lengths": lengths})
