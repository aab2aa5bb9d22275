"""The copper study's method: the best index for each formula, then XGBoost."""

from typing import Any

import numpy as np

from soilcube.errors import InputError
from soilcube.models.features import features_of
from soilcube.models.methods.boosting import check_parameters, fit_booster
from soilcube.models.parallel import Mapper
from soilcube.models.search.exhaustive import Search, Space, Winner
from soilcube.models.training import Fit, Member, Method, Settings, Training

MOST_SEARCHED_BANDS = 250


def best_indices(
    training: Training, settings: Settings, mapper: Mapper
) -> tuple[list[Winner], dict[str, Any]]:
    """The winner of each preprocessing and index, and a report of the search."""
    spaces, notes = [], []
    for preprocessing in settings.preprocessings:
        space = Space.of(preprocessing, training.bands, training.spectra)
        count = len(space.wavelength)
        if count > MOST_SEARCHED_BANDS:
            space = space.only(np.linspace(0, count - 1, MOST_SEARCHED_BANDS).round().astype(int))
            notes.append(
                f"The {preprocessing.name} search used {MOST_SEARCHED_BANDS} evenly spread bands "
                f"of {count}. `soilcube search` covers them all."
            )
        spaces.append(space)
    winners = Search(spaces, settings.indices, training.target[None]).run(mapper)[0].winners
    if not winners:
        raise InputError(
            "No index has a finite, varying value for every sample. Remove the samples that lack "
            "bands, or choose other indices with --index."
        )
    correlations = {str(winner.feature): winner.r for winner in winners}
    return winners, {"training_r": correlations, "notes": notes}


def fit_index_trees(training: Training, settings: Settings, mapper: Mapper) -> Fit:
    winners, report = best_indices(training, settings, mapper)
    features = tuple(winner.feature for winner in winners)
    values = features_of(features, training.bands, training.spectra)
    trees, gains = fit_booster(values, training.target, settings.parameters, settings.seed)
    return Fit((Member(features, trees, gains),), report)


XGBOOST = Method(fit_index_trees, ("derivative",), check_parameters)
