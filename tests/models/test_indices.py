import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from soilcube.bands import Bands
from soilcube.errors import InputError
from soilcube.models.features import Feature, features_of
from soilcube.models.preprocessing import Preprocessing
from soilcube.models.search.indices import INDICES, choose_indices
from tests.brute_force import STUDY


@pytest.mark.parametrize("name", STUDY)
def test_just_the_declared_swaps_keep_r_on_signed_data(name):
    function, formula = STUDY[name][0], INDICES[name].formula
    bands = np.random.default_rng(0).normal(size=(formula.arity, 200))
    for swap in [(0, 1), (0, 2), (1, 2)][: 2 * formula.arity - 3]:
        swapped = bands.copy()
        swapped[list(swap)] = bands[list(swap[::-1])]
        r = stats.spearmanr(function(*bands), function(*swapped)).statistic
        assert (abs(r) > 1 - 1e-12) == (swap == formula.symmetry)


def test_the_docs_list_every_index_as_it_is():
    page = (Path(__file__).parents[2] / "docs" / "search.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\w+)` \| `([^`]+)` \| (?:(\w) < (\w)|all) \|$", page, re.MULTILINE)
    listed = [(name, text, low + high) for name, text, low, high in rows]
    assert listed == [(index.name, index.text, index.symmetry) for index in INDICES.values()]


@pytest.mark.parametrize(
    "text",
    [
        *("", "i", "1 + 2", "i / k", "i + x", "ij", "i ** j", "i % j", "i < j", "(i - j", "i, j"),
        *("log(i) - j", "i.real - j", "i[0] - j", "i - j + 'a'", "i - j + 1e999", "i - j + 2j"),
        "i" + " + j" * 60,
    ],
)
def test_anything_but_arithmetic_on_two_or_three_bands_is_refused(text):
    with pytest.raises(InputError, match=r"cannot be used.*Write it with"):
        choose_indices(formulas=[text])


def test_choices_are_named_once():
    assert list(INDICES) == list(STUDY) == [index.name for index in choose_indices()]
    chosen = choose_indices(["NDVI", "ndvi"], ["i / j", "i/j", "-i + j"])
    assert [index.name for index in chosen] == ["ndvi", "i/j", "(-i+j)"]
    with pytest.raises(InputError, match=r"nvdi.*Choose from ndvi"):
        choose_indices(["nvdi"])


def test_a_constant_is_not_taken_for_the_band_of_that_number():
    indices = choose_indices(formulas=["(i - j) / (i + j)", "(i - j) / (i + 1)"])
    features = [Feature(Preprocessing(), index, (400.0, 410.0)) for index in indices]
    found = features_of(features, Bands.arrange([400, 410])[0], np.array([[7.0], [3.0]]))
    assert found[:, 0] == pytest.approx([0.4, 0.5])
