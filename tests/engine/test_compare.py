import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import soilcube
from soilcube.cli.compare import compare as command
from soilcube.engine.simulation import sample_spectra

QUICK = {"submodels": 40, "population": 2, "generations": 1, "n_estimators": 15, "eta": 0.2}
OPTIONS = {"target": "cu", "set": QUICK, "workers": 1}


@pytest.fixture(scope="module")
def table():
    wavelength, spectra, target = sample_spectra(30, 12, 0)
    frame = pd.DataFrame(spectra.T, columns=map(str, wavelength))
    return frame.assign(cu=target, site=np.arange(30) % 3)


def test_cells_have_the_scores_that_train_gives(table):
    shared = OPTIONS | {"preprocess": "raw", "group": "site"}
    indices, models = soilcube.compare(table, **shared)
    model = soilcube.train(table, method="nrbo-xgboost", index="ndvi,dsi,rsi,savi", **shared)
    cell = models.set_index(["family", "model"]).loc["2D", "nrbo-xgboost"]
    assert cell["r2"] == pytest.approx(model.validation["r2"], abs=1e-9)
    assert models.attrs["soilcube"]["scheme"] == "group:site"
    assert models.attrs["soilcube"]["baseline_rmse"] == model.validation["baseline_rmse"]

    best = indices.set_index("index").loc["dsi"]
    difference = table[str(best["band_i"])] - table[str(best["band_j"])]
    assert best["r"] == pytest.approx(spearmanr(difference, table["cu"]).statistic)


def test_the_study_split_is_labelled_written_and_guarded(table, tmp_path, capsys, monkeypatch):
    table.to_csv(source := tmp_path / "spectra.csv", index=False)

    def run(**options):
        given = [f"{name}={value}" for name, value in QUICK.items()]
        command(str(source), "cu", str(tmp_path), given, "study", workers=1, **options)
        return capsys.readouterr().out

    printed = run()
    assert "one split (random), 24 rows for training and 6 for testing" in printed
    assert "on the 24 rows that chose them" in printed
    indices, models = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("indices", "models"))
    assert len(indices.drop_duplicates(["preprocess", "index"])) == 36
    assert len(models.drop_duplicates(["preprocess", "family", "model"])) == 18
    assert (models["training_r2"] > models["test_r2"]).all()

    monkeypatch.setattr("soilcube.engine.compare.run_comparison", None)
    assert run() == printed
    with pytest.raises(soilcube.InputError, match="--overwrite"):
        run(seed=1)


@pytest.mark.parametrize("name", ["indices.csv", "models.csv"])
def test_a_foreign_file_stops_it_before_any_work(table, tmp_path, monkeypatch, name):
    monkeypatch.setattr("soilcube.engine.compare.run_comparison", None)
    (tmp_path / name).write_text("mine")
    with pytest.raises(soilcube.InputError, match="did not write"):
        soilcube.compare(table, tmp_path, overwrite=True, **OPTIONS)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_mistakes_are_named(table):
    with pytest.raises(soilcube.InputError, match="--cv none"):
        soilcube.compare(table, cv="none", **OPTIONS)
    with pytest.raises(soilcube.InputError, match="No 3D-SI index"):
        soilcube.compare(table.iloc[:, 10:], preprocess="raw", **OPTIONS)
