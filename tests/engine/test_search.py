import numpy as np
import pandas as pd
import pytest
from scipy.signal import savgol_filter

from soilcube import search
from soilcube.catalogs.figures import figure_record
from soilcube.errors import InputError
from soilcube.models.search import exhaustive
from tests.brute_force import STUDY, assert_same, ranking
from tests.flights import command

NM = np.arange(400, 540, 10)
BANDS = [str(nm) for nm in NM]
QUICK = {"target": "cu", "preprocess": "raw", "index": "nsi", "permutations": 0, "workers": 1}


@pytest.fixture
def table():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.uniform(0.1, 0.6, (30, len(NM))), columns=BANDS)
    return frame.assign(cu=generator.random(30), zn=generator.random(30), site=np.arange(30) % 11)


def assert_rows(rows, formula, frame, target="cu", columns=BANDS, ranked=True, top=5):
    bands, r = ranking(formula, frame[columns].to_numpy().T, frame[target].to_numpy(), ranked)
    found = rows[["band_i", "band_j", "band_k"]].dropna(axis=1), rows["r"]
    assert_same(found, (np.array(columns, float)[bands], r), top)


@pytest.mark.parametrize("permutations", [0, 3])
def test_karly_equals_brute_force_for_every_index(real_data, permutations):
    path = real_data / "spectra" / "karly" / "soilmoisture_dataset.csv"
    columns = [str(nm) for nm in range(454, 951, 44)]
    frame = pd.read_csv(path)[["soil_moisture", *columns]]
    options = {"target": "soil_moisture", "index": (), "permutations": permutations}
    found = search(frame, **QUICK | options)
    for name, formula in STUDY.items():
        assert_rows(found[found["index"] == name], formula, frame, "soil_moisture", columns)


def test_the_table_that_is_written(table, tmp_path):
    options = QUICK | {"preprocess": "raw,derivative", "index": "ndvi,nsi", "permutations": 19}
    found = search(table, tmp_path / "indices.csv", top=2, **options)
    written = pd.read_csv(tmp_path / "indices.csv")
    assert ",".join(written) == "preprocess,index,band_i,band_j,band_k,r,p_search"
    assert written.groupby(["preprocess", "index"]).size().tolist() == [2] * 4
    np.testing.assert_allclose(written["r"], found["r"], rtol=1e-14)
    assert written["r"].abs().is_monotonic_decreasing
    assert written["p_search"].between(0.05, 1).all()
    assert written["band_k"].isna().equals(written["index"] == "ndvi")
    summary = found.attrs["soilcube"]["targets"]["cu"]
    assert summary["candidates"] == 2 * (14 * 13 + 14 * 13 * 12) // 2
    assert 0.4 < summary["chance_median"] < summary["chance_95"] < 1
    with pytest.raises(InputError, match=r"top.*--overwrite"):
        search(table, tmp_path / "indices.csv", top=3, **options)


def test_no_permutations_leave_p_empty(table):
    assert search(table, **QUICK)["p_search"].isna().all()


def test_pearson(table):
    assert_rows(search(table, score="Pearson", **QUICK), STUDY["nsi"], table, ranked=False)


def test_each_target_keeps_its_own_rows(table):
    table["pb"] = table["zn"].where(table.index % 4 > 0)
    found = search(table, **QUICK | {"target": "cu,pb,zn"})
    assert found["target"].unique().tolist() == ["cu", "pb", "zn"]
    for name, rows in found.groupby("target"):
        assert_rows(rows, STUDY["nsi"], table.dropna(subset=name), name)


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("(i-j)/(i+k)", lambda i, j, k: (i - j) / (i + k)),
        ("-I * 2 + 1 / j", lambda i, j: -i * 2 + 1 / j),
    ],
)
def test_a_formula_of_the_users(table, text, function):
    assert_rows(search(table, formula=text, **QUICK | {"index": ()}), (function, None), table)


def test_bands_are_chosen_after_filtering_and_bad_bands_before(table):
    options = QUICK | {"preprocess": "smooth", "window": 5}
    whole, parts = table.copy(), table.copy()
    whole[BANDS] = savgol_filter(table[BANDS], 5, 2)
    for run in (BANDS[:6], BANDS[8:]):
        parts[run] = savgol_filter(table[run], 5, 2)
    kept = BANDS[:6] + BANDS[8:]
    found = search(table, bands="400-450,480-530", **options)
    assert_rows(found, STUDY["nsi"], whole, columns=kept)
    assert_rows(search(table, bad_bands="460-470", **options), STUDY["nsi"], parts, columns=kept)


def test_groups_count_once(table):
    options = QUICK | {"permutations": 39}
    found, means = search(table, group="site", **options), table.groupby("site").mean()
    assert_rows(found, STUDY["nsi"], means)
    assert found.attrs["soilcube"]["targets"]["cu"]["samples"] == 11
    assert found["p_search"].min() > 0.05


def test_repeated_rows_are_pointed_out_unless_grouped(table, caplog):
    quick = {"target": "cu", "index": "ndvi", "preprocess": "raw", "workers": 1}
    search(table, group="site", **quick)
    assert "--group" not in caplog.text
    search(table, **quick)
    assert "30 rows share 11 values of site" in caplog.text


def test_too_few_shuffles_do_not_call_a_perfect_index_chance(table, tmp_path):
    table.assign(cu=table[BANDS[0]] / table[BANDS[1]]).to_csv(tmp_path / "t.csv", index=False)
    quick = ["--target", "cu", "--index", "ndvi", "--preprocess", "raw", "--workers", 1]
    out, _ = command(
        "search", tmp_path / "t.csv", *quick, "--permutations", 18, "-o", tmp_path / "i.csv"
    )
    assert "cannot reach 0.05" in out
    assert "stands out" not in out


def test_distinct_is_in_nanometres(table):
    bands = search(table, distinct=25, top=3, **QUICK)[["band_i", "band_j", "band_k"]].to_numpy()
    assert len(bands) == 3
    for at, row in enumerate(bands):
        assert all(np.abs(row[:, None] - better).min(axis=1).max() > 25 for better in bands[:at])


def test_threads_and_a_cluster_give_the_same_table(table, monkeypatch):
    from distributed import LocalCluster

    options = QUICK | {"index": "ndvi,nsi", "permutations": 19}
    expected = search(table, **options)
    monkeypatch.setattr(exhaustive, "_TASK_SECONDS", 1e-5)
    pd.testing.assert_frame_equal(
        search(table, **options | {"workers": 3}), expected, check_exact=True
    )
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        found = search(table, scheduler=cluster.scheduler_address, **options | {"workers": None})
        assert cluster.scheduler.n_tasks > 2
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_a_search_of_over_a_day_needs_force(monkeypatch, tmp_path):
    def started(*_):
        raise RuntimeError("started")

    monkeypatch.setattr(exhaustive.Search, "run", started)
    values = np.random.default_rng(0).random((50, 2001))
    wide = pd.DataFrame(values, columns=["cu", *map(str, range(400, 2400))])
    options = QUICK | {"index": (), "permutations": 9999}
    with pytest.raises(InputError, match=r"candidates, about .*--bands.*--force"):
        search(wide, tmp_path / "indices.csv", **options)
    assert not list(tmp_path.iterdir())
    with pytest.raises(RuntimeError, match="started"):
        search(wide, force=True, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "lead"}, "lead"),
        ({"target": "400"}, "is a band"),
        ({"target": ""}, "No target"),
        ({"top": 0}, "--top is 0"),
        ({"permutations": -1}, "--permutations is -1"),
        ({"score": "kendall"}, "--score is 'kendall'"),
        ({"distinct": float("nan")}, "--distinct is nan"),
        ({"bands": "400-410"}, "Only 2 usable bands"),
        ({"bands": "blue"}, "--bands has 'blue'"),
        ({"formula": "i**j"}, "cannot be used"),
        ({"group": "half"}, "makes 2 groups"),
    ],
)
def test_mistakes_are_named(table, options, message):
    with pytest.raises(InputError, match=message):
        search(table.assign(half=table.index % 2), **QUICK | options)


def test_spectra_with_no_usable_candidate_are_refused(table):
    table[BANDS] = 0.3
    with pytest.raises(InputError, match="No candidate"):
        search(table, **QUICK)


def test_heat_maps_for_targets_with_like_names(table, tmp_path):
    options = QUICK | {"target": ["cu", "cu %"], "index": "ndvi,nsi", "permutations": 19}
    table["cu %"] = table["zn"]
    search(table, heatmaps=tmp_path, bad_bands="450-470", **options)
    files = sorted(tmp_path.iterdir())
    assert [file.name for file in files] == [
        f"{number}-cu-raw-{index}.png" for number in (1, 2) for index in ("ndvi", "nsi")
    ]
    assert {figure_record(file).verb for file in files} == {"search"}
    with pytest.raises(InputError, match="--overwrite"):
        search(table, heatmaps=tmp_path, **options)
