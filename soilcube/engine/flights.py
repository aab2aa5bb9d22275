"""Telling flights apart: by a file's name, or by when it was flown."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime

from soilcube.errors import InputError, listing
from soilcube.tiles.cube import Cube

_DATE_IN_A_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_]?)(\d\d)\2(\d\d)(?!\d)")


def stem_of(name: str) -> str:
    return re.sub(r"(\.[a-z][a-z0-9]{1,3})+$", "", name, flags=re.IGNORECASE)


def flown(cube: Cube) -> str | None:
    """When a flight was made, in ISO 8601: by its metadata, or else by a date in its name."""
    if cube.acquired or not (found := _DATE_IN_A_NAME.search(cube.name)):
        return cube.acquired
    try:
        return date(*map(int, found.group(1, 3, 4))).isoformat()
    except ValueError:
        return None


def flight_named(label: str, flights: Sequence[Cube], option: str) -> int | None:
    """The flight that a label means: its file's name, its date or time, or a word of its name."""
    wanted = label.strip().casefold()
    stems = [stem_of(flight.name).casefold() for flight in flights]
    found = [
        n
        for n, stem in enumerate(stems)
        if stem in (wanted, stem_of(re.split(r"[/\\]", wanted)[-1]))
    ]
    found = found or _on_the_day(label.strip(), flights)
    found = found or [n for n, stem in enumerate(stems) if _words(wanted) and _holds(stem, wanted)]
    if len(found) > 1:
        raise InputError(
            f"{label!r} in {option} could mean any of {listing(flights[n].name for n in found)}. "
            "Use the flights' file names."
        )
    return found[0] if found else None


def _on_the_day(label: str, flights: Sequence[Cube]) -> list[int]:
    """The flights on a label's date; if it has a time too, the nearest of them."""
    try:
        moment = datetime.fromisoformat(label.replace("/", "-"))
    except ValueError:
        return []
    moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    times = {n: when for n, flight in enumerate(flights) if (when := flown(flight))}
    found = [n for n, when in times.items() if when.startswith(moment.date().isoformat())]
    if ":" in label and found and all("T" in times[n] for n in found):
        gaps = {n: abs(datetime.fromisoformat(times[n]) - moment) for n in found}
        return [n for n, gap in gaps.items() if gap == min(gaps.values())]
    return found


def _words(text: str) -> list[str]:
    """Runs of letters and of digits. Leading zeros go, so that 7 finds flight_007."""
    return [word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", text)]


def _holds(stem: str, label: str) -> bool:
    # The parts of a date are not a flight's number.
    words, wanted = _words(_DATE_IN_A_NAME.sub(" ", stem)), _words(label)
    return any(words[at : at + len(wanted)] == wanted for at in range(len(words)))
