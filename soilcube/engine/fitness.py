"""Whether spectra are of the kind that a model was trained on."""

import logging

import numpy as np
from numpy.typing import NDArray

from soilcube.errors import InputError
from soilcube.models.model import Model
from soilcube.tiles.cube import Cube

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
    level, expected = _level(spectra), _expected(model)
    if scale is None and level and (needed := training_scale(model, spectra)):
        raise InputError(
            f"The model was trained with --scale {needed:g}, and {name} may need it too. "
            "Pass --scale with the number that its stored values must be multiplied by to come "
            f"near {expected:.3g}. It takes the place of any scale that the cube declares."
        )
    if (change := _change(level, expected)) < _SUSPICIOUS_CHANGE:
        return
    problem = f"Values in {name} are near {level:.3g}, but the model's were near {expected:.3g}."
    if scale is None and change >= _CHANGE_OF_SCALE:
        raise InputError(
            f"{problem} Pass --scale with the number that stored values must be multiplied by "
            "to match, such as 0.01 for percent or 0.0001."
        )
    _log.warning("%s Check --scale.", problem)


def check_calibration(model: Model, cube: Cube, scale: float | None) -> None:
    """A change of light between flights is too small for `check_fit` to see."""
    if model.record.details.get("calibrated") and not cube.calibrated and scale is None:
        raise InputError(
            f"The model learned from spectra that --panels calibrated, and {cube.name} is not "
            "calibrated. Pass --panels here too, or to `soilcube ingest`. If it holds reflectance "
            "already, say so with --scale: 1 for fractions, or as `soilcube info` shows it."
        )


def training_scale(model: Model, spectra: NDArray[np.float64]) -> float | None:
    """The model's `--scale`, unless these spectra are plainly in its units already."""
    if model.scale in (None, 1):
        return None
    level, expected = _level(spectra), _expected(model)
    scaled = _change(level * (model.scale or 1), expected)
    return None if scaled >= max(_SUSPICIOUS_CHANGE, _change(level, expected)) else model.scale


def _level(spectra: NDArray[np.float64]) -> float:
    sizes = np.abs(spectra[np.isfinite(spectra).any(axis=1)])
    return float(np.median(np.nanquantile(sizes, 0.9, axis=1))) if sizes.size else 0.0


def _expected(model: Model) -> float:
    return float(np.median(model.levels[model.inputs]))


def _change(level: float, expected: float) -> float:
    return max(level / expected, expected / level) if level and expected else 1.0
