import numpy as np
import pandas as pd
import pytest

from soilcube.errors import InputError
from soilcube.tiles.columns import find_column, numeric_column


def table(*names):
    return pd.DataFrame(columns=list(names))


def test_exact_name_comes_before_any_case():
    assert find_column(table("ph", "pH"), "pH", "t") == "pH"
    assert find_column(table("id", " Copper "), "COPPER", "t") == " Copper "
    with pytest.raises(InputError, match=r"more than one column.*ph, pH"):
        find_column(table("ph", "pH"), "PH", "t")


@pytest.mark.parametrize(("typed", "meant"), [("coper", "Copper"), ("som", "SOM_target_value")])
def test_missing_column_lists_the_others_and_the_closest(typed, meant):
    with pytest.raises(InputError) as error:
        find_column(table("Copper", "SOM_target_value", "454", "458"), typed, "lab.csv")
    assert str(error.value) == (
        f"lab.csv has no column '{typed}'. Its columns are Copper, SOM_target_value, and 2 bands. "
        f"Did you mean '{meant}'?"
    )


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (pd.array([3, None], "Int64"), [3, np.nan]),
        (["007", " 1.5 ", "NA", "", None, 2], [7, 1.5, np.nan, np.nan, np.nan, 2]),
        (["12,5", "1,234"], [12.5, 1.234]),
        (["12.5", "1,234"], [12.5, 1234]),
        (["1.234"], [1.234]),
        (["1,234,567"], [1234567]),
    ],
)
def test_numbers(cells, numbers):
    found = numeric_column(pd.DataFrame({"Cu": cells}), "cu", "t")
    np.testing.assert_array_equal(found, np.array(numbers, float), strict=True)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "<0.5"], r"lab\.csv, row 2 .*'<0\.5' in column 'cu'.*detection limit"),
        (["1,5", "<0,5"], "row 2 .*'<0,5'"),
        (["7", "1,234"], r"row 2 .*'1,234'.*1234 or 1\.234.*decimal points"),
        (["1.5", "2.5", "3,5"], "row 3 .*one mark"),
        (["mg/kg", "2"], "row 1 .*units"),
        (["1", "1_000", "#DIV/0!"], "row 2 .*plain number.*row 3"),
        (["1", "2-3"], "row 2 .*'2-3'"),
        ([1.0, np.inf], "row 2 .*finite"),
    ],
)
def test_text_is_refused_by_row_and_value(cells, message):
    with pytest.raises(InputError, match=message):
        numeric_column(pd.DataFrame({"cu": cells}), "cu", "lab.csv")


def test_a_code_for_no_value_is_refused_unless_it_is_among_its_like():
    with pytest.raises(InputError, match=r"row 2 .* '-9999.0' .* code for no value"):
        numeric_column(pd.DataFrame({"cu": [12.5, -9999, 20_000]}), "cu", "lab.csv")
    eastings = [-120, -99, 40]
    assert numeric_column(pd.DataFrame({"x": eastings}), "x", "lab.csv").tolist() == eastings
