"""Files to and from a bucket, by fsspec alone; and a way to act in the middle of a job."""

import fsspec

from soilcube.tiles.store import Store


class InterruptionError(Exception):
    pass


def interrupt():
    raise InterruptionError


def _filesystem(url):
    return fsspec.filesystem(str(url).split(":")[0], use_listings_cache=False)


def upload(folder, *files):
    """Copy files into a remote folder. Returns the URL of the first."""
    for file in files:
        _filesystem(folder).pipe_file(f"{folder}/{file.name}", file.read_bytes())
    return f"{folder}/{files[0].name}"


def contents(place):
    """The bytes of every file at or below a path or a URL, by its name from there."""
    files, top = fsspec.core.url_to_fs(str(place), use_listings_cache=False)
    return {name.removeprefix(top): files.cat_file(name) for name in files.find(top)}


def before_tile(monkeypatch, count, function):
    """Call a function once, after some tiles are written. Returns the list of those written."""
    written, pending, write = [], [function], Store.write_tile

    def write_tile(store, number, *rest):
        if len(written) == count and pending:
            pending.pop()()
        write(store, number, *rest)
        written.append(number)

    monkeypatch.setattr(Store, "write_tile", write_tile)
    return written
