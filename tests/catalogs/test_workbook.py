from dataclasses import replace

import openpyxl
import pytest

from soilcube.catalogs.workbook import workbook_record, write_workbook
from tests.models.moisture import fit, model_of, spectra_of, training_of


@pytest.fixture(scope="module")
def model():
    spectra = spectra_of(20)
    training = training_of(spectra, spectra[1] - spectra[3])
    return model_of(
        fit("multiple", training, max_features=3),
        training,
        validation={"r2": 0.5, "rpiq": float("inf"), "intervals_95": {"r2": [0.25, 0.75]}},
        held_out={"row": [1, 3], "observed": [2.0, 5.0], "prediction": [2.5, 4.0]},
    )


def sheets_of(model, path):
    """A formula would read as None, since nothing has calculated it."""
    write_workbook(model, path)
    workbook = openpyxl.load_workbook(path, data_only=True)
    return {sheet.title: list(sheet.values) for sheet in workbook if sheet.sheet_state == "visible"}


def test_sheets_hold_the_summary_scores_and_residuals(model, tmp_path):
    summary, scores, held_out = sheets_of(model, tmp_path / "a.xlsx").values()
    equation = ("result", model.report["summary"][0])
    assert {("r2", 0.5), ("rpiq", None), ("intervals_95 r2", "[0.25, 0.75]"), equation} < {*summary}
    rows = model.report["tables"]["Score by feature count"]
    assert scores == [tuple(rows[0]), *(pytest.approx(tuple(row.values())) for row in rows)]
    assert held_out == [
        ("row", "observed", "prediction", "residual"),
        (1, 2, 2.5, -0.5),
        (3, 5, 4, 1),
    ]


def test_text_stays_text_and_an_unvalidated_model_has_no_predictions(model, tmp_path):
    report = {"tables": {"Cu/Zn: by index": [{"=A1": "#N/A"}], "Empty": []}}
    odd = replace(model, target="=1+1", units="\udcb5g\x07", report=report, held_out={"row": [1]})
    sheets = sheets_of(odd, tmp_path / "a.xlsx")
    assert sheets.pop("Summary")[1:3] == [("target", "=1+1"), ("units", r"\xb5g\x07")]
    assert sheets == {"Cu Zn  by index": [("=A1",), ("#N/A",)]}


def test_only_our_own_workbook_has_a_record(model, tmp_path):
    record = replace(model.record, parameters={"long": "µ " * 20000})
    write_workbook(replace(model, record=record), tmp_path / "ours.xlsx")
    assert workbook_record(tmp_path / "ours.xlsx") == record
    openpyxl.Workbook().save(tmp_path / "theirs.xlsx")
    (tmp_path / "text.xlsx").write_text("notes")
    for name in ("theirs.xlsx", "text.xlsx", "absent.xlsx", "."):
        assert workbook_record(tmp_path / name) is None


def test_a_failed_write_leaves_the_old_workbook(model, tmp_path, monkeypatch):
    def fail(_, path):
        path.write_text("half")
        raise OSError("disk full")

    write_workbook(model, tmp_path / "a.xlsx")
    monkeypatch.setattr(openpyxl.Workbook, "save", fail)
    with pytest.raises(OSError, match="disk full"):
        write_workbook(model, tmp_path / "a.xlsx")
    assert [workbook_record(path) for path in tmp_path.iterdir()] == [model.record]
