import pytest

from tests.flights import command, refusal, stamps

OUTPUTS = ["cube.zarr", "spectra.csv", "map.zarr", "map.tif", "table.csv"]


@pytest.fixture
def making(flight, cube, spectra, model, tmp_path):
    """The command that makes each output."""
    verbs = [
        ("ingest", flight.header),
        ("extract", cube, "--samples", flight.samples),
        ("predict", model, flight.header),
        ("predict", model, flight.header),
        ("predict", model, spectra),
    ]
    return {
        name: (*verb, "-o", tmp_path / name, "--workers", 1)
        for name, verb in zip(OUTPUTS, verbs, strict=True)
    }


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_output_is_replaced_only_when_it_differs_and_that_is_asked_for(making, tmp_path, name):
    command(*making[name])
    first = stamps(tmp_path)
    assert "up to date" in command(*making[name], "--overwrite")[1]
    changed = (*making[name], "--scale", 1.5 if name == "table.csv" else 0.00015)
    assert "--overwrite" in refusal(*changed)
    assert stamps(tmp_path) == first
    command(*changed, "--overwrite")
    assert stamps(tmp_path).keys() == first.keys()
    assert "up to date" in command(*changed)[1]
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize("inside", ["", "notes.txt", "zarr.json"])
def test_nothing_foreign_is_replaced(making, tmp_path, name, inside):
    file = tmp_path / name / inside
    file.parent.mkdir(exist_ok=True)
    file.write_text("{}")
    before = stamps(tmp_path)
    assert "Choose another" in refusal(*making[name], "--overwrite")
    assert stamps(tmp_path) == before


def test_a_users_file_inside_a_store_outlives_it(making, tmp_path):
    command(*making["cube.zarr"])
    (tmp_path / "cube.zarr/notes.txt").write_text("mine")
    command(*making["cube.zarr"], "--scale", 2, "--overwrite")
    assert (tmp_path / "cube.zarr/notes.txt").read_text() == "mine"


def test_an_edited_table_is_kept(making, tmp_path):
    command(*making["spectra.csv"])
    table = tmp_path / "spectra.csv"
    table.write_text(table.read_text().replace("S1,", "mine,"))
    assert "has been edited" in refusal(*making["spectra.csv"])
    assert "mine," in table.read_text()


def test_an_input_is_never_the_output(making, tmp_path):
    command(*making["cube.zarr"])
    store = tmp_path / "cube.zarr"
    again = ("transform", store, "--preprocess", "smooth", "-o", store, "--overwrite")
    assert "would overwrite the input" in refusal(*again)
