"""SARIMAX(2,1,1)(1,0,0): each step's change is a regression on the weather, with ARMA errors."""

from dataclasses import dataclass

import numpy as np

from soilcube.models.forecasting.inputs import Values, standardising
from soilcube.models.forecasting.parts import Fitted, Part, Settings
from soilcube.models.forecasting.records import DAY, LOOKBACK, TRAINING, Records, Windows

_ORDER = (2, 0, 1)
_MOST_STEPS = 5000


@dataclass(frozen=True, eq=False)
class Sarimax(Part):
    """`lagged` weighs the step before's weather, and `current` the step's own, if it is known.

    Weather that is missing or not forecast is taken to be `centre`.
    """

    kind = "sarimax"

    centre: Values
    lagged: Values
    current: Values
    autoregressive: Values
    moving_average: Values

    def changes(self, windows: Windows) -> Values:
        from scipy.signal import lfilter

        layout = windows.layout
        known = [layout.weather.index(name) for name in layout.known]
        ahead = np.full((*windows.ahead.shape[:2], len(layout.weather)), np.nan)
        ahead[..., known] = windows.ahead
        weather = np.nan_to_num(np.concatenate([windows.weather, ahead], axis=1) - self.centre)
        driven = (weather[:, :-1] * self.lagged + weather[:, 1:] * self.current).sum(axis=2)
        errors = (np.diff(windows.moisture) - driven[:, :LOOKBACK]) * windows.inside[:, :-1]
        shocks = np.zeros_like(driven)
        shocks[:, :LOOKBACK] = lfilter(self.autoregressive, self.moving_average, errors)
        steps = driven + lfilter(self.moving_average, self.autoregressive, shocks)
        return np.asarray(steps[:, LOOKBACK:].cumsum(axis=1).T[np.array(layout.horizons) - 1])


def fit_sarimax(records: Records, settings: Settings) -> Fitted:
    """The regression by least squares, and then its errors by maximum likelihood."""
    layout = records.layout
    rows = np.flatnonzero(np.isin(records.part, TRAINING))
    rows = rows[records.run[0][rows] < rows]
    centre, factor = standardising(records.weather[rows], 0)
    is_known = np.isin(layout.weather, layout.known)
    lagged, current = (np.nan_to_num(records.weather[at] - centre) for at in (rows - 1, rows))
    factors = np.r_[factor, factor * is_known]
    design = np.c_[lagged, current] * factors
    steps = records.moisture[rows] - records.moisture[rows - 1]
    weights = np.linalg.lstsq(design, steps)[0]
    errors = steps - design @ weights

    # A season needs two of its cycles in a window.
    season = DAY // layout.step if DAY % layout.step == 0 else 0
    season = season if _ORDER[0] < season <= LOOKBACK // 2 else 0
    runs = np.split(errors, np.flatnonzero(np.diff(rows) > 1) + 1)
    lags = _fit_errors(runs, season) if errors.any() else (np.ones(1), np.ones(1))
    before, during = (weights * factors).reshape(2, -1)
    part = Sarimax(centre, before, during, *lags)
    return Fitted((part,), {"order": [_ORDER[0], 1, _ORDER[2]], "season": season})


def _fit_errors(runs: list[Values], season: int) -> tuple[Values, Values]:
    """The lag polynomials, from the longest runs. Blanks keep one run from predicting the next."""
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    blanks = np.full(season + sum(_ORDER), np.nan)
    spread = np.concatenate(runs).std() or 1.0
    series = np.concatenate([np.r_[run, blanks] for run in sorted(runs, key=len, reverse=True)])
    model = SARIMAX(
        series[:_MOST_STEPS] / spread,
        order=_ORDER,
        seasonal_order=(int(season > 0), 0, 0, season),
        concentrate_scale=True,
    )
    start = np.zeros(model.k_params)
    found = model.fit(start, disp=False, factr=1e10, return_params=True, warn_convergence=False)
    own, moving, seasonal = np.split(found, np.cumsum([_ORDER[0], _ORDER[2]]))
    cycle = np.r_[1, np.zeros(season - 1), -seasonal] if season else np.ones(1)
    return np.convolve(np.r_[1, -own], cycle), np.r_[1, moving]
