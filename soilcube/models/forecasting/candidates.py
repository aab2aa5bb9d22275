"""Every forecasting model, by name."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from soilcube.models.forecasting import direct
from soilcube.models.forecasting.parts import Fitted, Settings
from soilcube.models.forecasting.records import Records
from soilcube.models.forecasting.sarimax import fit_sarimax
from soilcube.models.forecasting.window_mean import fit_window_mean

PERSISTENCE = "persistence"
NETWORKS = ("lstm", "transformer")


def _sarimax_forest(records: Records, settings: Settings) -> Fitted:
    return direct.fit_direct(direct.forest, records, settings, fit_sarimax(records, settings))


def _network(transformer: bool, records: Records, settings: Settings) -> Fitted:
    from soilcube.models.forecasting.network_tuning import fit_network

    return fit_network(transformer, records, settings)


MODELS: dict[str, Callable[[Records, Settings], Fitted]] = {
    PERSISTENCE: lambda records, settings: Fitted(),
    "window-mean": fit_window_mean,
    "linear": partial(direct.fit_direct, direct.linear),
    "forest": partial(direct.fit_direct, direct.forest),
    "sarimax": fit_sarimax,
    "sarimax-forest": _sarimax_forest,
    "xgboost": partial(direct.fit_direct, direct.booster),
    "lstm": partial(_network, False),
    "transformer": partial(_network, True),
}


class Fits(NamedTuple):
    trial: Fitted
    """From the training part. It is judged on the validation part."""
    final: Fitted
    """From both parts, since the latest season says most about the next. It is tested and saved."""


def fit_twice(name: str, records: Records, settings: Settings) -> Fits:
    trial, more = MODELS[name](records, settings), records.training_on_validation()
    if name not in NETWORKS:
        return Fits(trial, MODELS[name](more, settings))
    from soilcube.models.forecasting.network_tuning import refit_network

    return Fits(trial, refit_network(trial, more, settings))
