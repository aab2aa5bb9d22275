"""One fit of a method, with the way back from a log target learned from its own rows alone."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from soilcube.errors import InputError
from soilcube.models.links import Link
from soilcube.models.model import Blend
from soilcube.models.parallel import Mapper
from soilcube.models.training import Fit, Method, Settings, Training
from soilcube.models.validation.folds import FEWEST_TRAINING_ROWS

_SMEARING_FOLDS = 3


def fit_method(method: Method, training: Training, settings: Settings, mapper: Mapper) -> Fit:
    """`training` holds the target as the user gave it."""
    if np.ptp(training.target) == 0:
        raise InputError(
            "The target is the same in every row that a fit trains on, so there is "
            "nothing to learn. Check --target, or use other folds."
        )
    if not settings.log_target:
        return method.fit(training, settings, mapper)
    training = replace(training, target=np.log(training.target))
    fit = method.fit(training, settings, mapper)
    if fit.link.name == "log":  # The method had held-out errors of its own.
        return fit
    # Errors on a model's own rows are too small, so the method runs again on inner folds.
    folds = training.folds(settings.seed, _SMEARING_FOLDS)
    found = np.full(len(folds), np.nan)
    for fold in np.unique(folds):
        rest = training.rows(folds != fold)
        if len(rest.target) >= FEWEST_TRAINING_ROWS and np.ptp(rest.target):
            inner = method.fit(rest, settings, mapper)
            found[folds == fold] = estimates(inner, training.rows(folds == fold))
    return replace(fit, link=Link.fitted("log", training.target, found))


def estimates(fit: Fit, rows: Training) -> NDArray[np.float64]:
    """On the link's scale."""
    return Blend(fit.members, fit.bands or rows.bands).on_samples(rows.spectra)[0]
