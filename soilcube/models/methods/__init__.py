"""The training methods, by the names that `--method` takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from soilcube.errors import InputError
from soilcube.models.methods import boosting, index_trees
from soilcube.models.parallel import Mapper
from soilcube.models.training import Fit, Settings, Training


@dataclass(frozen=True)
class Method:
    fit: Callable[[Training, Settings, Mapper], Fit]
    preprocess: tuple[str, ...]
    """Used when the user names none."""
    check_parameters: Callable[[Mapping[str, Any]], None]


METHODS = {
    "xgboost": Method(index_trees.fit_index_trees, ("derivative",), boosting.check_parameters),
}
DEFAULT_METHOD = "xgboost"


def choose_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method called {name!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name]
