"""A model applied to a table's rows, by the path that a cube's pixels take."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from soilcube.engine.cubes import SourceOptions
from soilcube.engine.fitness import check_fit, model_identity
from soilcube.engine.outputs import PathLike
from soilcube.engine.resample import resampled_table
from soilcube.engine.samples import source_preprocess
from soilcube.engine.tables import Table, deliver_table, load_spectra, spectra_identity
from soilcube.errors import InputError
from soilcube.kernels.decoding import Pixels
from soilcube.models.model import LAYERS, Model
from soilcube.models.validation.scores import scores
from soilcube.provenance import Record
from soilcube.tiles.columns import find_column, numeric_column
from soilcube.tiles.spectra import Spectra

_log = logging.getLogger(__name__)


def predict_table(
    model: Model, data: Table, output: PathLike | None, overwrite: bool, given: SourceOptions
) -> pd.DataFrame:
    for name, value in given.items():
        if value not in (None, False) and name not in ("scale", "bad_bands", "resample"):
            raise InputError(f"--{name.replace('_', '-')} applies to cubes alone. Leave it out.")
    table = load_spectra(data, given.get("scale"), given.get("bad_bands"))
    table = resampled_table(table, given.get("resample"))
    record = Record("predictions", "predict", [spectra_identity(table), model_identity(model)], {})

    def make() -> tuple[pd.DataFrame, dict[str, Any]]:
        layers, summary = apply_to_table(model, table, given.get("scale"))
        frame = table.frame
        for name in LAYERS:
            if name in frame:
                _log.warning("The table's own %s column is kept as %s_input.", name, name)
                frame = _renamed(frame, name)
        # As float64, a float32 is written with digits enough to read back as itself in either type.
        added = pd.DataFrame(layers.T.astype(np.float64), frame.index, list(LAYERS))
        result = pd.concat([frame, added.astype({"applicable": "Int8"})], axis=1)
        if isinstance(data, pd.DataFrame):
            result = type(data)(result)  # A GeoDataFrame stays one.
        kept = {
            key: table.details[key]
            for key in ("bands", "footprint", "preprocess")
            if key in table.details
        }
        return result, kept | {"target": model.target, "scores": summary}

    return deliver_table(record, make, output, overwrite, [data])


def apply_to_table(
    model: Model, table: Spectra, scale: float | None
) -> tuple[NDArray[np.float32], dict[str, Any] | None]:
    """The layers as (layer, row), and their scores if the table holds the target."""
    values = table.values[model.find_bands(table.bands, table.name)]
    check_fit(model, values, source_preprocess(table), table.name, scale)
    layers = model.apply(Pixels(values))
    try:
        column = find_column(table.frame, model.target, table.name)
    except InputError:
        return layers, None
    observed = numeric_column(table.frame, column, table.name)
    both = np.isfinite(observed) & np.isfinite(layers[0])
    if not both.any():
        return layers, None
    predicted, lower, upper = layers[:3, both].astype(np.float64)
    covered = (lower <= observed[both]) & (observed[both] <= upper)
    return layers, {
        "n": int(both.sum()),
        **scores(observed[both], predicted),
        "coverage_90": None if model.half_width is None else float(covered.mean()),
        "seen_in_training": int(model.has_seen(values[:, both]).sum()),
    }


def _renamed(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    free = f"{name}_input"
    return (_renamed(frame, free) if free in frame else frame).rename(columns={name: free})
