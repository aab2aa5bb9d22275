import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from soilcube.catalogs.ids import collection_id, item_id, safe_id
from soilcube.errors import InputError
from tests.catalogs.maps import make_map


@given(st.text("aZ9._-/\\: \0é铜"))
@example("..")
@example("../../up")
@example("Catalog.JSON")
@example("CON")
@example("x" * 300)
def test_any_text_gives_a_plain_folder_name(text):
    safe = safe_id(text)
    assert re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", safe)
    assert not safe.lower().endswith((".json", "."))
    assert safe.lower() != "con"
    assert safe_id(safe) == safe


def test_ids_stay_readable():
    source = make_map(name="Flüge 2024.v2.zarr", target="Cu (mg/kg)")
    assert item_id(source) == "Fluge-2024.v2"
    assert collection_id(source, None) == "cu-mg-kg"
    assert collection_id(source, "Farm_v1.2") == "Farm_v1.2"


def test_names_in_other_scripts_stay_apart():
    assert len({safe_id(text) for text in ("铜", "锌", "铜 ppm", "锌 ppm")}) == 4


@pytest.mark.parametrize("chosen", ["../up", "/root", "catalog.json", "a:b", ""])
def test_an_unsafe_choice_is_refused(chosen):
    with pytest.raises(InputError, match=r"--collection .* for example"):
        collection_id(make_map(), chosen)
