"""`train`: a model, and an honest account of its accuracy."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soilcube.engine import options
from soilcube.engine.outputs import PathLike, already_made, check_apart, output_path
from soilcube.engine.runner import Runner, open_runner
from soilcube.engine.samples import (
    check_fractions,
    complete_spectra,
    source_preprocess,
    usable_rows,
)
from soilcube.engine.schemes import choose_scheme
from soilcube.engine.tables import Table, load_spectra, spectra_identity
from soilcube.errors import InputError
from soilcube.models.methods import DEFAULT_METHOD, choose_method
from soilcube.models.model import Blend, Model
from soilcube.models.parallel import in_turn
from soilcube.models.preprocessing import ORDER, WINDOW, choose_preprocessing
from soilcube.models.search.indices import choose_indices
from soilcube.models.storage import load_model, save_model, stored_record
from soilcube.models.training import Method, Settings, Training
from soilcube.models.validation.applicability import Applicability
from soilcube.models.validation.folds import Scheme, shuffled
from soilcube.models.validation.nested import Validated, fit_and_validate
from soilcube.provenance import Record
from soilcube.tiles.columns import find_column
from soilcube.tiles.spectra import Spectra

_log = logging.getLogger(__name__)
FEWEST_SAMPLES = 10


def train(
    spectra: Table,
    output: PathLike | None = None,
    *,
    target: str,
    method: str = DEFAULT_METHOD,
    preprocess: options.Names = (),
    index: options.Names = (),
    formula: options.Names = (),
    set: Mapping[str, Any] | None = None,
    group: str | None = None,
    folds_from: str | None = None,
    cv: str | None = None,
    folds: int | None = None,
    preset: str | None = None,
    units: str | None = None,
    bad_bands: options.Ranges | None = None,
    scale: float | None = None,
    window: int = WINDOW,
    order: int = ORDER,
    seed: int = 0,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Model:
    """Fit a model to a table of spectra, and repeat the whole fit in each fold to score it.

    `set` holds the trainer's own parameters. The scores are in the result's `validation`.
    """
    options.between(seed, 0, 2**31 - 1, "--seed")
    chosen = choose_method(method)
    settings = Settings(
        tuple(choose_preprocessing(options.names(preprocess) or chosen.preprocess, window, order)),
        tuple(choose_indices(options.names(index), options.texts(formula))),
        dict(set or {}),
        seed,
        options.is_study(preset),
    )
    table = load_spectra(spectra, scale, bad_bands)
    target = find_column(table.frame, target, table.name)
    parameters = {
        "target": target,
        "units": units,
        "method": method,
        "preprocess": [asdict(preprocessing) for preprocessing in settings.preprocessings],
        "indices": [each.name for each in settings.indices],
        "preset": preset,
        "set": settings.parameters,
        "validation": {"group": group, "folds_from": folds_from, "cv": cv, "folds": folds},
        "seed": seed,
    }
    record = Record("model", "train", [spectra_identity(table)], parameters)
    path = None if output is None else output_path(output)
    if path:
        check_apart(path, [spectra])
        found, finished = stored_record(path) or (None, False)
        if already_made(path, record, found, overwrite or not finished) and finished:
            try:
                model = load_model(path)
                _log.info("%s is up to date.", path)
                return model
            except InputError:
                _log.warning("%s is damaged, so it is trained again.", path)

    rows, values = usable_rows(table, target, FEWEST_SAMPLES)
    check_fractions(table, settings.indices)
    chosen.check_parameters(settings.parameters)
    scheme = choose_scheme(table, rows, group, folds_from, cv, folds, seed)
    inner = scheme or shuffled(len(rows), None, seed)
    training = Training(*complete_spectra(table, rows), values, inner.groups)
    with open_runner(workers, scheduler) as runner:
        validated = _fit(chosen, training, settings, scheme, runner)
    for note in validated.fit.report.get("notes", []):
        _log.warning("%s", note)
    model = _assemble(record, table, rows, training, validated, inner)
    if path:
        save_model(model, path)
    return model


def _fit(
    method: Method, training: Training, settings: Settings, scheme: Scheme | None, runner: Runner
) -> Validated:
    """Cores go to the fits side by side, or, where that would leave most idle, to each in turn."""
    fits = 1 + (scheme.count if scheme else 0)
    if 2 * fits > runner.workers and fits > 1:
        return fit_and_validate(
            method, training, settings, scheme, runner.showing("train"), in_turn
        )
    return fit_and_validate(method, training, settings, scheme, in_turn, runner.showing("train"))


def _assemble(
    record: Record,
    table: Spectra,
    rows: NDArray[np.intp],
    training: Training,
    validated: Validated,
    scheme: Scheme,
) -> Model:
    members = validated.fit.members
    _, features = Blend(members, training.bands).on_samples(training.spectra)
    held_out = {"row": rows + 1, **validated.held_out}
    return Model(
        record=record,
        target=record.parameters["target"],
        units=record.parameters["units"],
        method=record.parameters["method"],
        bands=training.bands,
        bad_wavelengths=np.setdiff1d(table.bands.wavelength, training.bands.wavelength).tolist(),
        source_preprocess=source_preprocess(table),
        levels=np.quantile(np.abs(training.spectra), 0.9, axis=1),
        footprint=table.details.get("footprint"),
        members=members,
        half_width=validated.half_width,
        applicability=Applicability.fit(features, members[0].importance, scheme.folds),
        validation=validated.summary,
        report=validated.fit.report,
        held_out={name: column.tolist() for name, column in held_out.items()},
    )
