import subprocess
import sys


def test_drawing_loads_no_kernel():
    script = "import sys, soilcube.catalogs.figures; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
