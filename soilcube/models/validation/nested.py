"""Nested validation: the whole method runs again for each fold, on the other folds' rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soilcube.errors import InputError
from soilcube.models.links import Link
from soilcube.models.model import Blend
from soilcube.models.parallel import Mapper
from soilcube.models.training import Fit, Method, Settings, Training
from soilcube.models.validation.conformal import half_width, held_out_half_widths
from soilcube.models.validation.folds import Scheme
from soilcube.models.validation.scores import bootstrap, scores

_SCORES = ("r2", "rmse", "mae", "bias", "rpiq", "concordance", "coverage_90")


@dataclass(frozen=True, eq=False)
class Validated:
    """A fit on every row, and what held-out rows say of the method that made it."""

    fit: Fit
    summary: dict[str, Any]
    half_width: float | None
    held_out: dict[str, NDArray[Any]]


def fit_and_validate(
    method: Method,
    training: Training,
    settings: Settings,
    scheme: Scheme | None,
    across: Mapper,
    within: Mapper,
) -> Validated:
    """`across` runs the fits side by side, and `within` serves each of them."""
    observed, count = training.target, len(training.target)
    if settings.log_target:
        training = replace(training, target=np.log(observed))
    folds = scheme.folds if scheme else np.full(count, -1)
    kept = [np.ones(count, np.bool_), *(folds != fold for fold in range(folds.max() + 1))]
    final, *fits = across(partial(_fit_rows, method, training, settings, within), kept)

    estimates = np.empty(count) if scheme else _estimates(final, training, kept[0])
    for fit, rows in zip(fits, kept[1:], strict=True):
        estimates[~rows] = _estimates(fit, training, ~rows)
    if settings.log_target:
        # The way back is learned from held-out errors, and for a fold, from the other folds' alone.
        errors = np.nan_to_num(training.target - estimates)
        final, *fits = (
            replace(fit, link=Link.fitted("log", errors[rows]))
            for fit, rows in zip((final, *fits), kept, strict=True)
        )
    if scheme is None:
        return Validated(final, {"scheme": "none", "n": count} | dict.fromkeys(_SCORES), None, {})

    predicted, baseline = np.empty(count), np.empty(count)
    for fit, rows in zip(fits, kept[1:], strict=True):
        predicted[~rows], baseline[~rows] = fit.link.mean(estimates[~rows]), observed[rows].mean()
    # A row that the model cannot predict still counts against it.
    predicted = np.where(np.isfinite(predicted), predicted, baseline)
    errors = final.link.forward(predicted) - final.link.forward(observed)
    widths = held_out_half_widths(errors, folds)
    lower, upper = final.link.interval(predicted, widths)
    summary = {
        "scheme": scheme.name,
        "n": count,
        "folds": scheme.count,
        **scores(observed, predicted),
        "coverage_90": float(np.mean(np.abs(errors) <= widths)),
        "baseline_rmse": scores(observed, baseline)["rmse"],
        "intervals_95": bootstrap(observed, predicted, scheme.groups, settings.seed),
    }
    held_out = {"fold": folds, "observed": observed, "prediction": predicted}
    return Validated(
        final, summary, half_width(errors), held_out | {"lower": lower, "upper": upper}
    )


def _estimates(fit: Fit, training: Training, rows: NDArray[np.bool_]) -> NDArray[np.float64]:
    return Blend(fit.members, fit.bands or training.bands).on_samples(training.spectra[:, rows])[0]


def _fit_rows(
    method: Method, training: Training, settings: Settings, mapper: Mapper, rows: NDArray[np.bool_]
) -> Fit:
    chosen = training.rows(rows)
    if np.ptp(chosen.target) == 0:
        raise InputError(
            "The target is the same in every row that a fold trains on, so there is "
            "nothing to learn. Check --target, or use other folds."
        )
    return method.fit(chosen, settings, mapper)
