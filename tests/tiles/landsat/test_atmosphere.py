import numpy as np
import pytest

from soilcube.tiles.landsat import atmosphere
from soilcube.tiles.landsat.products import open_product
from soilcube.tiles.landsat.scene import open_scene
from tests.scenes import random_bands, write_scene


def test_the_mono_window_check_values():
    air = atmosphere.Atmosphere(17, 0.6, "summer")
    radiance = np.float32([0.0003342 * 28000 + 0.1])
    brightness = atmosphere.brightness_temperature(radiance, 774.8853, 1321.0789)
    assert brightness == pytest.approx(299.020, abs=1e-3)
    assert (air.water_vapour, air.transmittance) == pytest.approx((1.3102, 0.88828), abs=5e-5)
    assert air.surface_temperature(brightness, np.float32([0.98])) == pytest.approx(302.099, 3e-6)


def test_emissivity_of_soil_mixed_cover_and_vegetation():
    found = atmosphere.emissivity(np.float32([0.2, 0.13, 0.05]), np.float32([0.25, 0.27, 0.5]))
    assert found == pytest.approx([0.9636, 0.985182, 0.9863], abs=1e-6)


def test_dark_objects_pass_over_fill_and_stray_pixels_and_stop_at_blue(tmp_path, monkeypatch):
    bands = random_bands((60, 70))
    bands[4][:] -= 2000
    bands[4][:10], bands[4][20, 20] = 0, 1
    monkeypatch.setattr(atmosphere, "_BLOCK", 32)
    scene = open_scene(open_product(write_scene(tmp_path / "scene", bands)))
    found = atmosphere.dark_objects(scene, lambda function, items: list(map(function, items)))
    # A thousandth of 4,200 pixels ends at the fifth, and of 3,500 at the fourth.
    blue, red = np.sort(bands[2], None)[4], np.sort(bands[4][10:], None)[3]
    expected = dict.fromkeys(found, blue * 4e-5 - 0.2) | {"red": red * 4e-5 - 0.2}
    assert found == pytest.approx(expected)
