"""Whether spectra are of the kind that a model was trained on."""

import logging

import numpy as np
from numpy.typing import NDArray

from soilcube.errors import InputError
from soilcube.models.model import Model

_log = logging.getLogger(__name__)
# Percent against fractions is a factor of 100. Dark ground against bright is far less.
_CHANGE_OF_SCALE = 30
_SUSPICIOUS_CHANGE = 5


def model_identity(model: Model) -> dict[str, str]:
    return {"name": f"{model.method} model of {model.target}", "digest": model.record.fingerprint}


def check_fit(
    model: Model, spectra: NDArray[np.float64], preprocess: str, name: str, scale: float | None
) -> None:
    """`spectra` are some of a source's, as (band, pixel), in the bands that the model reads."""
    if preprocess != model.source_preprocess:
        raise InputError(
            f"{name} holds {preprocess} spectra, and the model was trained on "
            f"{model.source_preprocess} ones. `predict` does the model's own preprocessing, so "
            "give it spectra like those that `train` was given."
        )
    sizes = np.abs(spectra[np.isfinite(spectra).any(axis=1)])
    if not sizes.size:
        return
    found = np.median(np.nanquantile(sizes, 0.9, axis=1))
    expected = np.median(model.levels[model.inputs])
    if (
        not found
        or not expected
        or (change := max(found / expected, expected / found)) < _SUSPICIOUS_CHANGE
    ):
        return
    problem = f"Values in {name} are near {found:.3g}, but the model's were near {expected:.3g}."
    if scale is None and change >= _CHANGE_OF_SCALE:
        raise InputError(
            f"{problem} Pass --scale with the number that stored values must be multiplied by "
            "to match, such as 0.01 for percent or 0.0001."
        )
    _log.warning("%s Check --scale.", problem)
