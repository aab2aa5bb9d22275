import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from soilcube import InputError
from soilcube.engine.schemes import choose_scheme, second_scheme
from soilcube.engine.tables import load_spectra
from tests.soils import soils

ROWS = np.arange(40)
DAYS = {"date": [f"2024-05-0{1 + row // 10} 10:{row:02}" for row in ROWS]}
SITES = {"site": ROWS % 10}
FLIGHTS = {"Flight ID": ROWS // 10}
PLACES = {"x": 500_000 + 10.0 * ROWS, "y": np.full(40, 4e6)}
REVISITED = PLACES | {"x": 500_000 + 10.0 * (ROWS % 10)}


def schemes(columns, group=None, folds_from=None, cv=None, folds=None):
    table = load_spectra(soils(**columns))
    first = choose_scheme(table, ROWS, group, folds_from, cv, folds, 0)
    return first, second_scheme(table, ROWS, first, 0)


def stay_whole(labels, scheme):
    return (pd.Series(scheme.folds).groupby(labels).nunique() == 1).all()


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({}, ["random"]),
        ({"date": "2024-05-01", "flight": "a", "plot": ROWS}, ["random"]),
        (PLACES, ["spatial"]),
        (PLACES | {"date": "2024-05-01"}, ["spatial"]),
        (SITES, ["location:site"]),
        ({"Sample_ID": ROWS // 10}, ["sample:Sample_ID"]),
        ({"no": ROWS % 10, "id": ROWS // 10}, ["sample:id"]),
        ({"id": ROWS}, ["random"]),
        (DAYS, ["day:date"]),
        (DAYS | SITES, ["day:date", "location:site"]),
        (DAYS | REVISITED, ["day:date", "location"]),
        (DAYS | PLACES | {"plot": ROWS}, ["day:date", "spatial"]),
        (FLIGHTS | SITES, ["flight:Flight ID", "location:site"]),
    ],
)
def test_the_default_is_the_strictest_that_the_table_supports(columns, names):
    found = list(filter(None, schemes(columns)))
    assert [scheme.name for scheme in found] == names
    for scheme in found:
        if scheme.name.startswith("location"):
            assert stay_whole(ROWS % 10, scheme)
        elif ":" in scheme.name:
            assert stay_whole(ROWS // 10, scheme)


def test_copies_of_a_spectrum_are_held_out_together():
    table = load_spectra(pd.concat([soils(20)] * 2, ignore_index=True))
    scheme = choose_scheme(table, ROWS, None, None, None, None, 0)
    assert (scheme.name, scheme.count) == ("spectrum", 5)
    assert stay_whole(ROWS % 20, scheme)


def test_the_users_choice_wins():
    every = DAYS | SITES | PLACES
    by_site, beside = schemes(every, group="site", folds=3)
    assert (by_site.name, by_site.count, beside) == ("group:site", 3, None)
    assert stay_whole(ROWS % 10, by_site)
    assert schemes(every, folds_from="site")[0].folds.tolist() == (ROWS % 10).tolist()
    assert np.bincount(schemes(every, cv="random")[0].folds).tolist() == [8] * 5
    assert schemes(every, cv="none") == (None, None)


def test_spatial_folds_hold_neighbours_out_together():
    points = np.repeat(np.random.default_rng(0).uniform(0, 9000, (20, 2)), 2, axis=0)
    points += np.random.default_rng(1).uniform(0, 1, (40, 2))
    scheme, _ = schemes({"x": points[:, 0] + 5e5, "y": points[:, 1] + 4e6}, cv="spatial")
    assert scheme.count == 5
    assert cdist(points, points)[scheme.folds[:, None] != scheme.folds].min() > 10


@pytest.mark.parametrize(
    ("columns", "given", "message"),
    [
        (SITES, {"group": "site", "cv": "random"}, "only one of"),
        ({}, {"cv": "loo"}, "Choose from random"),
        ({}, {"cv": "spatial"}, "needs differing coordinates"),
        ({}, {"folds": 1}, "--folds is 1"),
        ({"site": ROWS // 38}, {"group": "site"}, r"folds of \[38, 2\] rows"),
        ({"site": ["a", "b", "", "c"] * 10}, {"group": "site"}, "blank in rows 3, 7"),
    ],
)
def test_mistakes_are_refused(columns, given, message):
    with pytest.raises(InputError, match=message):
        schemes(columns, **given)
