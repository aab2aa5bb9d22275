"""Read tables as people save them, and write them so that they read back the same."""

from __future__ import annotations

import csv
import datetime
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from soilcube.errors import InputError, listing
from soilcube.tiles.band_names import with_decimal_point
from soilcube.tiles.cells import decimal_mark, is_number, typed_column
from soilcube.tiles.lines import whole_lines

# In order of preference: a file with decimal commas splits evenly at its commas too.
_SEPARATORS = "\t;|,"
_FEWEST_TOP_ROWS, _TOP_ROWS = 5, 100
# A cover sheet has notes, or labels with their values. A table fills more cells of a row.
_TABLE_BREADTH = 3
_SEPARATOR_LINE = re.compile(r'"?sep=([,;:|\t])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|mean|average):?", re.IGNORECASE)
_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def read_table(path: Path) -> pd.DataFrame:
    """Read a CSV, TSV or xlsx file. docs/tables.md lists the forms that it takes.

    Bytes that are not UTF-8 are kept for `write_table`: in a cell as surrogates, and in a
    column's name as `printable` spells them.
    """
    name = printable(path.name)
    with _opening(path):
        rows, separator = _sheet_rows(path) if zipfile.is_zipfile(path) else _text_rows(path)
    rows = _filled_rows(rows, name)
    header, *body = rows[_header_position(rows) :]
    _check_body(header, body, name)
    columns = _named_columns(header, body, name)
    mark = decimal_mark(list(columns.values()), separator) if separator else "."
    return pd.DataFrame({label: typed_column(cells, mark) for label, cells in columns.items()})


def read_cells(path: Path) -> tuple[pd.DataFrame, str, list[int]]:
    """A logger's long table as text, indexed by line; its separator; and its broken lines.

    A row is one line here, so that a row that was cut short costs no other.
    """
    name = printable(path.name)
    with _opening(path):
        text, separator = _sheet_text(path) if zipfile.is_zipfile(path) else _text(path)
    text = text if text.isascii() else printable(text)
    top = _top_rows(text, separator, name)
    usual = Counter(len(row.cells) for row in top).most_common(1)[0][0]
    # Rows that have run together would pass for the header.
    top = [row for row in top if row.filled < 2 * usual - 1] or top
    header, *body = top[_header_position(top) :]
    _check_body(header, [row._replace(cells=header.cells) for row in body[:1]], name)
    first, width = body[0].line, max(len(header.cells), usual)
    named = max(at for at, cell in enumerate(header.cells, 1) if cell)
    frame, broken = whole_lines(text, first, separator, range(named, width + 1), name)
    shifted = (frame.iloc[:, len(header.cells) :] != "").any(axis=1)
    labels = list(_named_columns(header, [_Row(first, ["0"] * width)], name))
    frame = frame.iloc[:, : len(labels)].set_axis(labels, axis=1)
    return frame[~shifted], separator, sorted(broken + frame.index[shifted].tolist())


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write CSV to `path`, whatever its suffix. Every float reads back with the same value."""
    # The shortest text of a float32 is another number when it is read as a float64.
    narrow = frame.select_dtypes(["float16", "float32"]).columns
    exact = frame.astype(dict.fromkeys(narrow, "float64")) if len(narrow) else frame
    names = [
        _ESCAPED_BYTE.sub(lambda byte: chr(0xDC00 + int(byte[1], 16)), str(label))
        for label in frame.columns
    ]
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(names)
        exact.to_csv(file, header=False, index=False, lineterminator="\n", chunksize=1000)


def printable(text: str) -> str:
    r"""Text that can be printed and put in JSON: a byte that is not UTF-8 is spelled like \xb5."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read {printable(str(path))}: {error.strerror}. Name a CSV, TSV or xlsx file."
        ) from error


def _filled_rows(rows: Iterable[_Row], name: str) -> list[_Row]:
    if not (filled := [row for row in rows if any(row.cells)]):
        raise InputError(f"{name} is empty. Save or export the table again.")
    return filled


def _top_rows(text: str, separator: str, name: str) -> list[_Row]:
    """The rows among which the header lies. They end early at a stray quotation mark."""
    lines, rows = (line[0] for line in re.finditer(r".*\n?", text)), list[_Row]()
    try:
        rows.extend(islice(_parsed_rows(lines, separator, name), _TOP_ROWS))
    except InputError:
        if len(rows) < _FEWEST_TOP_ROWS:
            raise
    return _filled_rows(rows, name)


def _text_rows(path: Path) -> tuple[list[_Row], str]:
    """The rows of a text file, and their separator."""
    text, separator = _text(path)
    return list(_parsed_rows(io.StringIO(text), separator, printable(path.name))), separator


def _text(path: Path) -> tuple[str, str]:
    name = printable(path.name)
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if text.count("\0", 0, 256) > 3:
        raise InputError(
            f"{name} is not a table in UTF-8 text: it is UTF-16, an old .xls workbook or another "
            'binary file. Save it as "CSV UTF-8" or as .xlsx.'
        )
    text = unicodedata.normalize("NFC", text.replace("\0", ""))
    # A polygon's WKT can be longer than the csv module allows by default.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    if declared := _SEPARATOR_LINE.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _likeliest_separator(text)
    # Strict parsing catches an unclosed quote, but would refuse padding after a closed one.
    return re.sub(rf'"(?<!"") +(?=[{re.escape(separator)}\n]|\Z)', '"', text), separator


def _parsed_rows(lines: Iterable[str], separator: str, name: str) -> Iterator[_Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield _Row(line, list(map(str.strip, cells)))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'Line {line} of {name} has a quotation mark (") that does not close at the end of '
            "its cell. Close it or remove it."
        ) from error


def _likeliest_separator(text: str) -> str:
    """The separator that splits most rows alike. csv.Sniffer is misled by decimal commas."""
    top = text.lstrip().split("\n", _TOP_ROWS)[:_TOP_ROWS]

    def even_rows(separator: str) -> int:
        rows = csv.reader(top, delimiter=separator, skipinitialspace=True)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    used = [separator for separator in _SEPARATORS if any(separator in line for line in top)]
    return max(used, key=even_rows, default=",")


def _sheet_rows(path: Path) -> tuple[list[_Row], str | None]:
    """The rows of a workbook's first sheet that holds a table, as if saved with tabs.

    The separator is None if the sheet has true decimals, whose mark is then not in doubt.
    """
    import openpyxl  # type: ignore[import-untyped,unused-ignore]

    sheets: list[list[tuple[object, ...]]] = [[]]
    try:
        with (
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook,
        ):
            for sheet in workbook.worksheets:
                if sheet.sheet_state == "visible" and _breadth(sheets[-1]) < _TABLE_BREADTH:
                    # Some programs record a wrong size, which would cut the table short.
                    sheet.reset_dimensions()
                    sheets.append(list(sheet.values))
    except (KeyError, OSError, SyntaxError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{printable(path.name)} is not an xlsx workbook that can be read ({error}). "
            "Save it again as .xlsx or as CSV."
        ) from error
    values = max(sheets, key=_breadth)
    width = max(map(len, values), default=0)
    padded = ([*map(_cell_text, row), *[""] * (width - len(row))] for row in values)
    has_decimals = any(isinstance(value, float) for row in values for value in row)
    rows = [_Row(line, cells) for line, cells in enumerate(padded, 1)]
    return rows, None if has_decimals else "\t"


def _sheet_text(path: Path) -> tuple[str, str]:
    text = io.StringIO()
    rows = ([" ".join(cell.split()) for cell in row.cells] for row in _sheet_rows(path)[0])
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return text.getvalue(), "\t"


def _breadth(sheet: list[tuple[object, ...]]) -> int:
    return max((len(row) - row.count(None) for row in sheet), default=0)


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else unicodedata.normalize("NFC", str(value).strip())


def _header_position(rows: list[_Row]) -> int:
    """Where the column names are. Titles and notes above them fill few cells."""
    top = rows[:_TOP_ROWS]
    # pandas and R leave the first column, of row names, without a name.
    filled = [row.filled + (not row.cells[0] and all(row.cells[1:])) for row in top]
    first = next(at for at, count in enumerate(filled) if 2 * count > max(filled))
    # Over a narrow table, "Exported,2024-05-03" fills most of a row.
    fuller = next((at for at in range(first, len(top) - 1) if filled[at] > filled[first]), first)
    has_numbers = any(is_number(cell, mark) for cell in top[fuller].cells for mark in ".,")
    return first if has_numbers or filled[fuller] < max(filled) else fuller


def _check_body(header: _Row, body: list[_Row], name: str) -> None:
    if not body:
        raise InputError(
            f"{name} has column names on line {header.line} and no rows below them. "
            "Give it one row for each sample."
        )
    named = max(at for at, cell in enumerate(header.cells, 1) if cell)
    # An empty cell too many is harmless on every row. On one row, it means that cells have shifted.
    most = max(len(header.cells), min(len(row.cells) for row in body))
    for line, cells in body:
        if not named <= len(cells) <= most or any(cells[len(header.cells) :]):
            raise InputError(
                f"Line {line} of {name} has {len(cells)} cell{'s' * (len(cells) > 1)}, but line "
                f"{header.line} names {named} columns. It begins {listing(map(repr, cells[:3]))}. "
                "Give it one cell for each column, with quotes around any text or number that "
                "holds the separator, or delete it."
            )
    label = next(filter(None, body[-1].cells))
    if _SUMMARY.fullmatch(label) and not all(_SUMMARY.fullmatch(row.cells[0]) for row in body):
        raise InputError(
            f"Line {body[-1].line} of {name} begins with {label!r}, so it looks like a summary "
            "of the rows above. Delete it, or rename it if it is a sample."
        )


def _named_columns(header: _Row, body: list[_Row], name: str) -> dict[str, tuple[str, ...]]:
    """Each column's cells. A column with neither a name nor a value is left out."""
    width = len(header.cells)
    padded = (row.cells + [""] * (width - len(row.cells)) for row in body)
    columns: dict[str, tuple[str, ...]] = {}
    for at, cells in enumerate(islice(zip(*padded, strict=False), width)):
        if not header.cells[at] and not any(cells):
            continue
        label = with_decimal_point(printable(header.cells[at])) or f"Unnamed: {at}"
        if label in columns:
            raise InputError(
                f"Line {header.line} of {name} names more than one column '{label}'. "
                "Give each column its own name."
            )
        columns[label] = cells
    return columns
