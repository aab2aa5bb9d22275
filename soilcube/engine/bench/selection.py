"""VISSA's sub-models and NRBO's trials, beside scikit-learn and XGBoost's own estimator."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from soilcube.engine.bench.timing import Measurement, best_seconds
from soilcube.engine.simulation import Floats, sample_spectra
from soilcube.models.methods.boosting import DEFAULTS
from soilcube.models.selection import vissa
from soilcube.models.tuning.boosters import GRID, STALL, BoosterScorer, Tuner
from soilcube.models.validation.folds import shuffled

_SEED = 2027
_PEER_SUBMODELS = 20
_PEER_TAKES_ONE_TRIAL_IN = 7


def reference_rmsecv(
    spectra: Floats, target: Floats, folds: NDArray[np.intp], components: int = vissa.COMPONENTS
) -> float:
    """By scikit-learn, with one fit in each fold serving every number of components."""
    from sklearn.cross_decomposition import PLSRegression

    errors = []
    for fold in np.unique(folds):
        held = folds == fold
        model = PLSRegression(components, scale=False).fit(spectra.T[~held], target[~held])
        staged = np.cumsum(model.transform(spectra.T[held]) * model.y_loadings_, axis=1)
        errors.append(staged + target[~held].mean() - target[held, None])
    return float(np.sqrt(np.mean(np.concatenate(errors) ** 2, axis=0).min()))


def _submodels(samples: int, bands: int) -> Measurement:
    """A first pass, which is the slowest: no band is out yet, and no sub-model repeats."""
    _, spectra, target = sample_spectra(samples, bands, _SEED)
    folds = vissa.ordered_folds(target, np.arange(samples))
    subsets = vissa.draw_subsets(np.full(bands, 0.5), vissa.SUBMODELS, np.random.default_rng(_SEED))
    ours, theirs = best_seconds(
        partial(vissa.SubsetScorer(spectra, target, folds), subsets),
        lambda: [
            reference_rmsecv(spectra[own], target, folds) for own in subsets[:_PEER_SUBMODELS]
        ],
    )
    case, peer = f"{samples:,} samples, {bands} bands", "scikit-learn PLSRegression"
    rates = len(subsets) / ours, _PEER_SUBMODELS / theirs
    return Measurement("vissa", case, "sub-models/s", rates[0], peer, rates[1])


def _trials(samples: int) -> Measurement:
    """A whole default search. The peer repeats an even sample of its trials, each in full."""
    from sklearn.model_selection import PredefinedSplit, cross_val_score
    from xgboost import XGBRegressor

    _, spectra, target = sample_spectra(samples, 13, _SEED)
    features = (spectra[1:] / spectra[:-1]).astype(np.float32)
    folds = shuffled(samples, None, _SEED).folds
    scorer = BoosterScorer(features, target, folds, sizes=GRID["n_estimators"], stall=STALL)
    tuner = Tuner(scorer, {}, GRID)
    trials = tuner.trials

    def theirs() -> None:
        for trial in trials[::_PEER_TAKES_ONE_TRIAL_IN]:
            model = XGBRegressor(**{**DEFAULTS, **trial}, n_jobs=1)
            cross_val_score(model, features.T, target, cv=PredefinedSplit(folds))

    seconds = best_seconds(tuner.run, theirs, repeats=1)
    rates = len(trials) / seconds[0], len(trials[::_PEER_TAKES_ONE_TRIAL_IN]) / seconds[1]
    case, peer = f"{samples} samples, 12 features", "XGBRegressor in cross_val_score"
    return Measurement("tuning", case, "trials/s", rates[0], peer, rates[1])


def vissa_cases(cores: int) -> Iterator[Callable[[], Measurement]]:
    yield from (partial(_submodels, *size) for size in ((63, 150), (1000, 250)))


def tuning_cases(cores: int) -> Iterator[Callable[[], Measurement]]:
    yield partial(_trials, 63)
