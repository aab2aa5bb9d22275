"""The copper study's comparison: preprocessings, index families, and plain or tuned XGBoost."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soilcube.errors import InputError
from soilcube.models.features import Feature
from soilcube.models.methods.index_trees import plain_trees
from soilcube.models.methods.tuned_trees import selected_indices, split_options, tuned_trees
from soilcube.models.model import Blend
from soilcube.models.parallel import Mapper, in_turn
from soilcube.models.preprocessing import Preprocessing
from soilcube.models.search.exhaustive import Winner
from soilcube.models.training import Settings, Training

Rows = NDArray[np.bool_]

FAMILIES = {
    "2D": ("ndvi", "dsi", "rsi", "savi"),
    "3D-SI": ("evi", "nsi", "sipi", "tsi"),
    "3D-BI": ("abi1", "abi2", "abi3", "abi4"),
}
FAMILY_OF = {index: family for family, indices in FAMILIES.items() for index in indices}
MODELS = ("xgboost", "nrbo-xgboost")


class Cell(NamedTuple):
    preprocess: str
    family: str
    model: str


class Comparison(NamedTuple):
    winners: list[Winner]
    predictions: dict[Cell, NDArray[np.float64]]
    """(split, sample): what each split's model says of every row, its training rows included."""
    notes: list[str]


def run_comparison(
    training: Training,
    settings: Settings,
    splits: list[Rows],
    described: Rows,
    selecting: Mapper = in_turn,
    fitting: Mapper = in_turn,
) -> Comparison:
    """Each split marks the rows that it learns from. `winners` come from the rows in `described`.

    A split's cells share one VISSA and one search for each preprocessing.
    """
    for rows in splits:
        if np.ptp(training.target[rows]) == 0:
            raise InputError(
                f"The target is {training.target[rows][0]:g} in every row that a fold trains on, "
                "so there is nothing to learn. Check --target, or use other folds."
            )
    sets = splits if np.array_equal(splits[-1], described) else [*splits, described]
    tasks = list(product(settings.preprocessings, range(len(sets))))
    selected = selecting(
        partial(_select, training, settings), [(each, sets[number]) for each, number in tasks]
    )
    found = dict(zip(tasks, selected, strict=True))

    pairs = list(product(settings.preprocessings, FAMILIES))
    work = [
        (_family_features(found[preprocessing, number][0], preprocessing, family), rows)
        for preprocessing, family in pairs
        for number, rows in enumerate(splits)
    ]
    predicted = np.reshape(
        fitting(partial(_predict, training, settings), work),
        (len(pairs), len(splits), len(MODELS), -1),
    )
    last = [found[preprocessing, len(sets) - 1] for preprocessing in settings.preprocessings]
    return Comparison(
        [winner for winners, _ in last for winner in winners],
        {
            Cell(preprocessing.name, family, model): own[:, number]
            for (preprocessing, family), own in zip(pairs, predicted, strict=True)
            for number, model in enumerate(MODELS)
        },
        [note for _, notes in last for note in notes],
    )


def _select(
    training: Training, settings: Settings, task: tuple[Preprocessing, Rows]
) -> tuple[list[Winner], list[str]]:
    options, settings = split_options(replace(settings, preprocessings=task[:1]))
    winners, report = selected_indices(training.rows(task[1]), settings, options, in_turn)
    return winners, report["notes"]


def _family_features(
    winners: list[Winner], preprocessing: Preprocessing, family: str
) -> tuple[Feature, ...]:
    features = tuple(each for each, _ in winners if FAMILY_OF[each.index.name] == family)
    if not features:
        raise InputError(
            f"No {family} index of the {preprocessing.name} spectra has a finite, varying value "
            "for every sample. Give a table with more bands, or choose others with --preprocess."
        )
    return features


def _predict(
    training: Training, settings: Settings, task: tuple[tuple[Feature, ...], Rows]
) -> NDArray[np.float64]:
    """(model, sample) predictions of every row, from some features of some rows."""
    features, learning = task[0], training.rows(task[1])
    options, settings = split_options(settings)
    members = (
        plain_trees(features, learning, settings),
        tuned_trees(features, learning, settings, options, in_turn)[0],
    )
    predicted = np.array(
        [Blend((member,), training.bands).on_samples(training.spectra)[0] for member in members]
    )
    # A row that a model cannot predict still counts against it.
    return np.where(np.isfinite(predicted), predicted, learning.target.mean())
