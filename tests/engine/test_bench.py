"""What `bench` counts and writes, on tiny inputs. No test depends on a time."""

import json
from dataclasses import replace

import numpy as np
import pytest

from soilcube import bench
from soilcube.catalogs.figures import figure_record
from soilcube.engine.bench import mapping, searching, timing
from soilcube.engine.runner import Runner
from soilcube.errors import InputError
from soilcube.models.search.exhaustive import target_scores
from soilcube.models.search.indices import INDICES
from tests.brute_force import STUDY, ranking


def test_writes_a_table_a_json_file_and_a_plot(tmp_path, monkeypatch):
    simulated = searching.simulated
    monkeypatch.setattr(searching, "_PEER_VALUES", 1)
    monkeypatch.setattr(searching, "_VALUES_IN_A_BLOCK", 1)
    monkeypatch.setattr(searching, "_TRIPLES", [INDICES["nsi"]])
    monkeypatch.setattr(searching, "simulated", lambda n, _, *a, **k: simulated(n, 6, *a, **k))
    monkeypatch.setattr(mapping, "PIXELS", 64)
    table = bench("search,filters,trees", tmp_path, workers=2)
    assert set(table["benchmark"]) == {"search", "filters", "trees"}
    series = table.groupby("axis")["position"].agg(list)
    assert series["samples"] == [30, 63, 125, 250, 679, 1000]
    assert series["workers"] == [1, 2]
    np.testing.assert_allclose(table["ratio"], table["rate"] / table["peer_rate"])
    stored = json.loads((tmp_path / "bench.json").read_text())
    assert stored["hardware"] == table.attrs["hardware"]
    assert [row["rate"] for row in stored["measurements"]] == table["rate"].tolist()
    assert figure_record(tmp_path / "bench.png").verb == "bench"


def test_the_peer_finds_the_best_r_when_given_every_pair():
    search = searching.simulated(20, 6)
    spectra, target = search.spaces[0].spectra, search.targets[0]
    ranks, formula = target_scores(search.targets, True)[0], INDICES["nsi"].formula
    blocks = np.array(np.triu_indices(6, 1))[None, ..., None]
    best = searching.peer_search(searching.by_argsort, formula, spectra, ranks, blocks)
    expected = abs(ranking(STUDY["nsi"], spectra, target)[1][0])
    assert best / (ranks @ ranks / 2) == pytest.approx(expected)


def test_each_side_is_credited_with_the_candidates_that_it_scored(monkeypatch):
    scored = []

    def counting(values, ranks):
        scored.append(len(values))
        return np.zeros(1)

    def two_seconds_each(*calls):
        for call in calls:
            call()
        return [2.0] * len(calls)

    monkeypatch.setattr(searching, "best_seconds", two_seconds_each)
    search = replace(searching.simulated(20, 6), indices=[INDICES["nsi"], INDICES["tsi"]])
    measured = searching.measure("case", search, Runner(1), ("peer", counting))
    assert measured.rate == (60 + 120) / 2
    assert measured.peer_rate == pytest.approx(sum(scored) / 4)


@pytest.mark.parametrize(("seconds", "best"), [([9, 0.5, 0.25], 0.25), ([4, 3, 2], 3)])
def test_the_shortest_turn_counts_and_long_calls_get_two(seconds, best, monkeypatch):
    elapsed = [0.0]
    turns = iter(seconds)
    monkeypatch.setattr(timing.time, "perf_counter", lambda: sum(elapsed))
    assert timing.best_seconds(lambda: elapsed.append(next(turns))) == [best]


def test_mistakes_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"serach.*Choose from search"):
        bench("serach")
    (tmp_path / "bench.json").write_text("my notes")
    with pytest.raises(InputError, match="did not write it"):
        bench("filters", tmp_path)
    assert (tmp_path / "bench.json").read_text() == "my notes"
