"""The whole lines of a long text table. pandas alone would pad a line that was cut short."""

from __future__ import annotations

import io

import numpy as np
import pandas as pd

from soilcube.errors import InputError

_BLANKS = b'\t;|, "\x1a\n'


def whole_lines(
    text: str, first: int, separator: str, widths: range, name: str
) -> tuple[pd.DataFrame, list[int]]:
    """From line `first` on, the cells of each line of a right width, and the other lines."""
    data = (text if text.endswith("\n") else text + "\n").encode()
    codes = np.frombuffer(data, np.uint8)
    edges = np.concatenate([[0], np.flatnonzero(codes == ord("\n")) + 1])
    cuts, quotes = (np.flatnonzero(codes == ord(mark)) for mark in (separator, '"'))
    unclosed = np.diff(np.searchsorted(quotes, edges)) % 2 == 1
    if quotes.size:
        quotes = np.sort(np.concatenate([quotes, edges[1:][unclosed] - 1]))
        cuts = cuts[np.searchsorted(quotes, cuts) % 2 == 0]
    cells = np.diff(np.searchsorted(cuts, edges)) + 1
    whole = (widths.start <= cells) & (cells < widths.stop) & ~unclosed
    whole[: first - 1] = False
    spans = edges[np.flatnonzero(np.diff(whole, prepend=False, append=False))].reshape(-1, 2)
    try:
        frame = pd.read_csv(
            io.BytesIO(b"".join(memoryview(data)[start:stop] for start, stop in spans.tolist())),
            sep=separator,
            names=range(widths[-1]),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
        frame.index = pd.Index(np.flatnonzero(whole) + 1)
    except ValueError as error:
        raise InputError(
            f'{name} has quotation marks (") in the middle of its cells. Remove them.'
        ) from error
    others = np.flatnonzero(~whole)[first - 1 :].tolist()
    return frame, [at + 1 for at in others if data[edges[at] : edges[at + 1]].strip(_BLANKS)]
