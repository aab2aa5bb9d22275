import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from soilcube import InputError, water
from tests.flights import command

MASSES = pd.DataFrame(
    {"wet": [130, 75, np.nan], "dry": [110, 75, 80], "tin": [10, 25, 9], "bulk": [1.5, 1.2, 1]}
)


def test_water_content_is_by_dry_soil_and_a_blank_stays_blank(tmp_path):
    MASSES.to_csv(tmp_path / "in.csv", index=False)
    masses = ("--wet", "wet", "--dry", "dry", "--tare", "tin", "--density", "1.5")
    command("water", tmp_path / "in.csv", *masses, "-o", tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv")
    assert list(found) == [*MASSES, "gwc_percent", "vwc_percent"]
    assert_allclose(found.iloc[:, -2:], [[20, 30], [0, 0], [np.nan, np.nan]])
    assert water(MASSES, wet="wet", dry="dry", tare=30, density="bulk")["vwc_percent"][0] == 37.5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"wet": "dry", "dry": "wet"}, "rows 1 of the table, wet is more than dry"),
        ({"tare": 75}, "rows 2 of the table, dry is no more than the tare"),
        ({"tare": -5}, "cannot be -5"),
        ({"density": "nan"}, "cannot be nan"),
        ({"density": 1500}, "g/cm³"),
        ({"tare": "can"}, "no column 'can'"),
    ],
)
def test_mistakes_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        water(MASSES, **{"wet": "wet", "dry": "dry"} | changes)
