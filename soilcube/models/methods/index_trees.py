"""The copper study's method: the best index for each formula, then XGBoost."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from soilcube.errors import InputError
from soilcube.models.features import Feature, features_of
from soilcube.models.methods.boosting import (
    STUDY_DEFAULTS,
    check_parameters,
    fit_booster,
    standard_names,
)
from soilcube.models.parallel import Mapper
from soilcube.models.search.exhaustive import Search, Space, Winner
from soilcube.models.training import Fit, Member, Method, Settings, Training

MOST_SEARCHED_BANDS = 250


def search_spaces(training: Training, settings: Settings) -> tuple[list[Space], list[str]]:
    """The bands to search under each preprocessing, and notes on any that were thinned."""
    spaces, notes = [], []
    for preprocessing in settings.preprocessings:
        space = Space.of(preprocessing, training.bands, training.spectra)
        count = len(space.wavelength)
        if count > MOST_SEARCHED_BANDS and not settings.study:
            space = space.only(np.linspace(0, count - 1, MOST_SEARCHED_BANDS).round().astype(int))
            notes.append(
                f"The {preprocessing.name} search used {MOST_SEARCHED_BANDS} evenly spread bands "
                f"of {count}. `soilcube search` covers them all."
            )
        spaces.append(space)
    return spaces, notes


def best_indices(
    spaces: Sequence[Space], training: Training, settings: Settings, mapper: Mapper
) -> list[Winner]:
    """The winner of each preprocessing and index."""
    winners = Search(spaces, settings.indices, training.target[None]).run(mapper)[0].winners
    if not winners:
        raise InputError(
            "No index has a finite, varying value for every sample. Remove the samples that lack "
            "bands, or choose other indices with --index."
        )
    return winners


def correlations(winners: Sequence[Winner]) -> dict[str, float]:
    return {str(winner.feature): winner.r for winner in winners}


def plain_trees(features: tuple[Feature, ...], training: Training, settings: Settings) -> Member:
    """XGBoost with the parameters that were set, and the defaults for the rest."""
    values = features_of(features, training.bands, training.spectra)
    fitted = fit_booster(values, training.target, trainer_parameters(settings), settings.seed)
    return Member(features, *fitted)


def trainer_parameters(settings: Settings) -> dict[str, Any]:
    return (STUDY_DEFAULTS if settings.study else {}) | standard_names(settings.parameters)


def fit_index_trees(training: Training, settings: Settings, mapper: Mapper) -> Fit:
    spaces, notes = search_spaces(training, settings)
    winners = best_indices(spaces, training, settings, mapper)
    member = plain_trees(tuple(winner.feature for winner in winners), training, settings)
    return Fit((member,), {"training_r": correlations(winners), "notes": notes})


XGBOOST = Method(fit_index_trees, ("derivative",), check_parameters, searches_indices=True)
