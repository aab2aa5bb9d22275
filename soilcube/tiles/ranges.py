"""Parts of a remote object, fetched in few requests."""

from __future__ import annotations

import io
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from soilcube.tiles.remote import RemotePath, at_once

# A request costs more than this many bytes do, so smaller gaps are read through.
_GAP = 64 << 10
_LONGEST_JOINED = 8 << 20
_READ_AHEAD = 64 << 10
_KEPT_READS = 16


class RemoteFile(io.RawIOBase):
    """A file for one thread to read. Small reads look ahead, which suits headers and indexes."""

    def __init__(self, path: RemotePath) -> None:
        self.path = path
        self._position = 0
        self._starts: list[int] = []
        self._spans: list[bytes] = []
        self._recent: deque[tuple[int, bytes]] = deque(maxlen=_KEPT_READS)

    @cached_property
    def size(self) -> int:
        return self.path.stat().st_size

    def prefetch(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Fetch these (offset, length) ranges together, in place of those fetched before."""
        spans: list[list[int]] = []
        for start, length in sorted(ranges):
            if spans and start - spans[-1][1] <= _GAP and start - spans[-1][0] < _LONGEST_JOINED:
                spans[-1][1] = max(spans[-1][1], start + length)
            elif length:
                spans.append([start, start + length])
        self._starts, self._spans = [], []
        self._spans = at_once(lambda span: self.path.read_range(*span), spans)
        self._starts = [start for start, _ in spans]

    def read_at(self, start: int, length: int) -> bytes:
        """These bytes, or fewer if the object ends first."""
        at = bisect_right(self._starts, start) - 1
        fetched = [(self._starts[at], self._spans[at])] if at >= 0 else []
        for first, data in (*fetched, *self._recent):
            if first <= start and start + length <= first + len(data):
                return data[start - first : start - first + length]
        data = self.path.read_range(start, start + max(length, _READ_AHEAD))
        if length < _READ_AHEAD:
            self._recent.appendleft((start, data))
        return data[:length]

    def read(self, size: int = -1) -> bytes:
        data = self.read_at(self._position, self.size if size < 0 else size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        data = self.read(len(target))
        target[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET:
            offset += self.size if whence == io.SEEK_END else self._position
        if offset < 0:
            raise OSError("it is cut short")
        self._position = offset
        return offset

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
