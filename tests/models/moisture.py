"""What the tests of the moisture study's methods share."""

import numpy as np

from soilcube.bands import Bands
from soilcube.models.methods import choose_method
from soilcube.models.model import Blend, Model
from soilcube.models.parallel import in_turn
from soilcube.models.preprocessing import Preprocessing
from soilcube.models.storage import load_model, save_model
from soilcube.models.training import Settings, Training
from soilcube.models.validation.applicability import Applicability
from soilcube.provenance import Record


def spectra_of(samples, bands=8, seed=0):
    """Independent bands at 400, 410 ... nm, with values that float32 holds."""
    values = np.random.default_rng(seed).uniform(0.1, 0.6, (bands, samples))
    return values.astype(np.float32).astype(np.float64)


def training_of(spectra, target):
    bands = Bands.arrange(400.0 + 10 * np.arange(len(spectra)))[0]
    return Training(bands, spectra, target, np.arange(len(target)))


def fit(method, training, study=False, mapper=in_turn, **parameters):
    chosen = choose_method(method)
    chosen.check_parameters(parameters)
    return chosen.fit(training, Settings((Preprocessing("raw"),), (), parameters, 0, study), mapper)


def backwards(function, items):
    return [function(item) for item in items[::-1]][::-1]


def model_of(fitted, training, **fields):
    _, features = Blend(fitted.members, training.bands).on_samples(training.spectra)
    folds = training.folds(0)
    plain = {
        "record": Record("model", "train", [{"name": "plots.csv", "digest": "0"}], {"seed": 0}),
        "target": "water",
        "units": None,
        "method": "any",
        "bands": training.bands,
        "bad_wavelengths": [],
        "source_preprocess": "raw",
        "levels": np.ones(len(training.bands)),
        "footprint": None,
        "members": fitted.members,
        "link": fitted.link,
        "masks": (),
        "half_width": None,
        "applicability": Applicability.fit(features, fitted.members[0].importance, folds),
        "validation": {"r2": None},
        "report": fitted.report,
        "held_out": {"row": list(range(1, len(folds) + 1))},
    }
    return Model(**plain | fields)


def reloaded(fitted, training, folder):
    save_model(model_of(fitted, training), folder)
    return load_model(folder)


def predict(model, spectra):
    return model.blend.on_samples(spectra)[0]


def r2(observed, predicted):
    return 1 - np.mean((observed - predicted) ** 2) / observed.var()
