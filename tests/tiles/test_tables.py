import datetime
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soilcube.errors import InputError
from soilcube.tiles.columns import find_column, numeric_column
from soilcube.tiles.tables import read_table, write_table

CLEAN = "id,site,cu,n,454.5,458.5\n007,Süd,1234.5,3,0.125,1.047\n008,NA,-2.25,,0.25,1.046\n"
EXPECTED = pd.DataFrame(
    {
        "id": pd.Series(["007", "008"], dtype=object),
        "site": pd.Series(["Süd", "NA"], dtype=object),
        "cu": [1234.5, -2.25],
        "n": pd.Series([3, None], dtype="Int64"),
        "454.5": [0.125, 0.25],
        "458.5": [1.047, 1.046],
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "separator line": "sep=;\n" + GERMAN,
    "title": "Survey, May;;;;;\n;;;;;\n" + GERMAN,
    "comments": "# exported today\n# by the lab\n" + CLEAN,
    "group names": "Sample,,Lab,,Spectrum,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n \n,,,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator after each row": CLEAN.replace("7\n", "7,\n").replace("6\n", "6,\n"),
    "padding": CLEAN.replace("Süd", '"Süd"').replace(",", " , "),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "NA for a number": CLEAN.replace(",,", ",NA,"),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "lab.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path)

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(read, form):
    pd.testing.assert_frame_equal(read(FORMS[form]), EXPECTED, check_exact=True)


def test_workbook_gives_the_clean_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported by", "the lab"])
    hidden = book.create_sheet("lookup")
    hidden.append(["not", "this", "sheet"])
    hidden.sheet_state = "hidden"
    sheet = book.create_sheet("data")
    for row in [
        ["Survey"],
        [],
        [None, "id", "site", "cu", "n", 454.5, 458.5, "date"],
        [None, "007", " Süd", 1234.5, 3, 0.125, 1.047, datetime.date(2024, 5, 3)],
        [None, "008", "NA", -2.25, None, 0.25, 1.046],
    ]:
        sheet.append(row)
    book.save(tmp_path / "lab.XLSX")
    frame = read_table(tmp_path / "lab.XLSX")
    assert frame.pop("date").tolist() == ["2024-05-03", None]
    pd.testing.assert_frame_equal(frame, EXPECTED, check_exact=True)


def test_workbook_of_numbers_stored_as_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["cu", "zn", "n"])
    book.active.append(["12,5", "0,5", "1.200"])
    book.save(tmp_path / "text.xlsx")
    assert read_table(tmp_path / "text.xlsx").iloc[0].tolist() == [12.5, 0.5, 1200]
    book.active["C2"] = 1.234
    book.save(tmp_path / "mixed.xlsx")
    assert read_table(tmp_path / "mixed.xlsx")["n"][0] == 1.234


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("Exported,2024\nBy,lab\nx,y,cu\n1,2,3\n4,5,6\n", ["x", "y", "cu"]),
        (",cu\na,1.5\nb,2.5\n", ["Unnamed: 0", "cu"]),
        ("x,y,cu,\n1,2,3,wet\n4,5,6,\n", ["x", "y", "cu", "Unnamed: 3"]),
        ("id,note\n1,wet; clay\n2,dry; sand\n", ["id", "note"]),
        ("454,5;458,5\n0,1;0,2\n", ["454.5", "458.5"]),
        ("Cu, total;x\n0,1;2\n", ["Cu, total", "x"]),
    ],
)
def test_header_of_a_narrow_table(read, text, columns):
    assert list(read(text).columns) == columns


def test_table_settles_what_a_column_cannot(read):
    assert read("cu;n\n12,5;1.200\n3,25;7\n")["n"].tolist() == [1200, 7]
    assert read("cu;n\n12.5;1.200\n3.25;7\n")["n"].tolist() == [1.2, 7]
    with pytest.raises(InputError, match=r"'1,200'.*1200 or 1\.2"):
        numeric_column(read("id;n\na;1,200\nb;7\n"), "n", "lab.csv")


def test_own_columns_survive(read, tmp_path):
    text = (
        "id,long,longer,site,n,plot,well,phone,depth,flag,note,empty,cu\n"
        '007,123456789012345679,12345678901234567890123,NA,3,1.1,12E3,+49,"0,10",TRUE,"a\nb",,0.5\n'
        '010,,2,NA,,1.10,3E4,+33,"10,30",FALSE,"6"" core",,1e-07\n'
    )
    write_table(read(text), tmp_path / "out.gz")
    assert (tmp_path / "out.gz").read_text() == text


def test_windows_1252_is_kept_and_its_names_are_printable(read, tmp_path):
    content = "site,Cu µg/g\nMüller,1.5\nMöller,2.5\n".encode("cp1252")
    frame = read(content)
    assert json.dumps(list(frame.columns), ensure_ascii=False).encode().isascii()
    assert frame[find_column(frame, "cu µg/g", "lab.csv")].tolist() == [1.5, 2.5]
    write_table(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == content


@given(st.lists(st.floats(), min_size=1, max_size=20), st.floats(width=32))
def test_floats_round_trip_exactly(tmp_path_factory, doubles, single):
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    write_table(pd.DataFrame({"id": 1, "double": doubles, "single": np.float32(single)}), path)
    frame = read_table(path)
    np.testing.assert_array_equal(frame["double"].to_numpy(), doubles, strict=True)
    np.testing.assert_array_equal(frame["single"], single)


def test_long_cell(read):
    assert len(read("id,note\n1," + "a" * 200_000)["note"][0]) == 200_000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "lab.csv is empty"),
        ("x,y\n", "no rows"),
        ("Title\n\nx,y,x\n1,2,3\n", "Line 3 of lab.csv names more than one column 'x'"),
        ('x,y,z\n1,2,"a\nb"\n1,2\n', "Line 4 of lab.csv has 2 cells, but line 1 names 3"),
        ("x,y,z\n1,2,3\n1,2,5,3\n", "Line 3 of lab.csv has 4 cells"),
        ("x,y,z\n1,2,3\n1,2,5,\n", "Line 3 of lab.csv has 4 cells"),
        ("sep=;\nx;y;z\n1;2;3\n1;2\n", "Line 4 of lab.csv has 2 cells"),
        ('x,note\n1,"wet\n2,dry\n', "Line 2 of lab.csv has a quotation mark"),
        ("id,cu\na,1\nb,2\nTotal,3\n", "Line 4 of lab.csv begins with 'Total'"),
        (CLEAN.encode("utf-16"), "UTF-16.*CSV UTF-8"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_files_that_are_not_tables(tmp_path):
    with zipfile.ZipFile(tmp_path / "other.xlsx", "w") as archive:
        archive.writestr("a.txt", "a")
    with pytest.raises(InputError, match="not an xlsx workbook"):
        read_table(tmp_path / "other.xlsx")
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match=f"Cannot read .*{path.name}"):
            read_table(path)
