"""The training methods, by the names that `--method` takes."""

from importlib import import_module

from soilcube.errors import InputError
from soilcube.models.training import Method

# Each is loaded when it is chosen, since trainers are slow to import.
METHODS = {
    "auto": "whole_spectrum.AUTO",
    "plsr": "whole_spectrum.PLSR",
    "kernel": "whole_spectrum.KERNEL",
    "xgboost": "index_trees.XGBOOST",
    "nrbo-xgboost": "tuned_trees.NRBO_XGBOOST",
    "single-band": "single_band.SINGLE_BAND",
    "multiple": "multiple.MULTIPLE",
    "random-forest": "band_trees.RANDOM_FOREST",
    "lightgbm": "band_trees.LIGHTGBM",
    "xgboost-bands": "band_trees.XGBOOST",
    "network": "network.NETWORK",
}
DEFAULT_METHOD = "auto"


def choose_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method called {name!r}. Choose from {', '.join(METHODS)}.")
    module, attribute = METHODS[name].split(".")
    method: Method = getattr(import_module(f"{__name__}.{module}"), attribute)
    return method
