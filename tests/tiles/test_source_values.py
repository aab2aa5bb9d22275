import numpy as np
import pytest

from soilcube.errors import InputError
from soilcube.tiles.band_metadata import Overrides
from soilcube.tiles.envi_header import Header
from soilcube.tiles.source_values import read_encoding

FACTOR, GAIN, OFFSET = "reflectance scale factor", "data gain values", "data offset values"
NODATA = "data ignore value"


def encoding_of(fields, dtype="int16", **overrides):
    assumed, header = [], Header("x.hdr", fields.items())
    encoding, _ = read_encoding(header, np.dtype(dtype), 2, Overrides(**overrides), assumed)
    return encoding, " ".join(assumed)


@pytest.mark.parametrize(
    ("fields", "given", "expected", "note"),
    [
        ({FACTOR: "10000"}, None, (1e-4, 0), ""),
        ({GAIN: ".5, .5", OFFSET: "-1, -1"}, None, (0.5, -1), ""),
        ({FACTOR: "10000", GAIN: "1e-4, 1e-4"}, None, (1e-4, 0), "only one is applied"),
        ({FACTOR: "100", GAIN: "2, 2", OFFSET: "10, 10"}, None, (0.02, 0.1), "applied after"),
        ({FACTOR: "0.0001"}, None, (1e-4, 0), "as a multiplier"),
        ({FACTOR: "0", GAIN: "1, 2"}, 0.01, (0.01, 0), ""),
        ({GAIN: "2, 2", OFFSET: "-1, -1"}, 0.01, (0.01, -1), ""),
    ],
)
def test_scale_and_offset(fields, given, expected, note):
    encoding, assumed = encoding_of(fields, scale=given)
    assert (encoding.dtype, encoding.scale, encoding.offset) == ("int16", *expected)
    assert note in assumed if note else not assumed


@pytest.mark.parametrize(
    ("text", "dtype", "expected", "is_noted"),
    [
        ("-9999.0", "int16", -9999, False),
        ("-9999", "uint16", None, True),
        ("0.5", "int16", None, True),
        ("nan", "int16", None, True),
        ("NaN", "float32", None, False),
        ("-0.005", "float32", float(np.float32(-0.005)), False),
        ("-0.005", "float64", -0.005, False),
        ("-3.40282e+38", "float32", float(np.finfo("float32").min), False),
        ("-1.7e308", "float32", None, True),
    ],
)
def test_nodata_is_a_value_of_the_stored_type(text, dtype, expected, is_noted):
    encoding, assumed = encoding_of({NODATA: text}, dtype)
    assert (encoding.nodata, "--nodata" in assumed) == (expected, is_noted)


def test_a_given_nodata_of_zero_replaces_the_source():
    assert encoding_of({NODATA: "-9999"}, nodata=0)[0].nodata == 0


@pytest.mark.parametrize(
    ("fields", "overrides", "message"),
    [
        ({FACTOR: "0"}, {}, "is '0'.*--scale"),
        ({GAIN: "0, 0"}, {}, "other than 0"),
        ({GAIN: "1, 2, 3"}, {}, "3 finite values for 2 bands"),
        ({}, {"scale": -1}, "--scale is -1"),
        ({}, {"nodata": -0.005}, "int16 values of x.hdr cannot hold"),
    ],
)
def test_refusals(fields, overrides, message):
    with pytest.raises(InputError, match=message):
        encoding_of(fields, **overrides)
