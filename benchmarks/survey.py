"""Forty overlapping, rotated lines mapped straight from their files, and a tenth of them.

python benchmarks/survey.py [--gigabytes 26] [--workers 2] [--folder DIR]
"""

import argparse
import math
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import flights

LINES, WIDEST = 40, 600
HEADING, SIDELAP = 25, 0.3


def prepare(folder, gigabytes):
    pixels = math.ceil(gigabytes * 1e9 / flights.PIXEL_BYTES / LINES)
    width = min(WIDEST, math.isqrt(pixels // 4))
    copper, stored = flights.ground(width)
    flights.train(copper, stored, folder / "model")
    paths = [folder / f"line_{number:02}.bil" for number in range(LINES)]
    for number, path in enumerate(paths):
        across, angle = number * width * (1 - SIDELAP), math.radians(HEADING)
        corner = across * math.cos(angle), across * math.sin(angle)
        turn = HEADING + 0.5 * math.sin(number)
        flights.write_line(path, stored, math.ceil(pixels / width), *corner, turn)
    return paths


def drop_from_cache(paths):
    """Both runs then read from the disk, though the smaller would fit in memory."""
    for path in paths:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=26)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--folder", type=Path, default=Path(gettempdir()))
    given = parser.parse_args()
    flights.check_room(given.folder, 1.1e9 * given.gigabytes)
    with TemporaryDirectory(dir=given.folder) as name:
        folder, workers = Path(name), given.workers
        # A child's peak memory starts at its parent's, so this process stays small.
        with ProcessPoolExecutor(1) as pool:
            paths = pool.submit(prepare, folder, given.gigabytes).result()
        predict = [*flights.SOILCUBE, "predict", "--workers", workers, folder / "model"]
        # This compiles the kernels.
        flights.timed([*predict, *paths[:2], "-o", folder / "map.zarr", "--dry-run"], workers)
        print(
            f"{'lines':>5}{'GB':>8}{'seconds':>10}{'s/GB':>8}{'peak GB':>10}{'for each worker':>17}"
        )
        for count in (LINES // 10, LINES):
            lines = paths[:count]
            drop_from_cache(lines)
            seconds, peak = flights.timed(
                [*predict, *lines, "-o", folder / f"{count}.zarr"], workers
            )
            size, peak = sum(path.stat().st_size for path in lines) / 1e9, peak / 1e9
            rates = f"{seconds:10.1f}{seconds / size:8.2f}{peak:10.2f}{peak / workers:17.2f}"
            print(f"{count:5}{size:8.2f}{rates}")


if __name__ == "__main__":
    main()
