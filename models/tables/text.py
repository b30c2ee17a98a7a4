"""Tables in text files, with commas, semicolons, tabs, bars or spaces between the cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..readers.faults import parsing
from .cells import SEPARATORS, Dialect, read_columns, records
from .grid import HEADER_SEARCH_ROWS, find_header, grid_table, names_found, refuse_counting
from .numbers import decimal_mark, is_number, may_be_grouped
from .table import Table

_SAMPLE_BYTES = 2**19
_MOST_COLUMNS = 16_384  # As in Excel.
_TRANSPOSE = "Save a table with one row for each sample and one column for each signal."
_COMMENT_MARK = re.compile(r"^[#%]+( +|(?=[A-Za-z])(?![A-Z/0]+[!?]|N/A))")  # But not #N/A or #DIV/0!.


def read_text(path: Path, wanted: Sequence[str], *, numbered_header: bool = True) -> Table:
    """`numbered_header` says that a first row 0, 1, 2, ... might be a header, and so is refused."""
    first_lines = _first_lines(_contents(path, 0, _SAMPLE_BYTES))
    lines = [_COMMENT_MARK.sub("", line.decode("utf-8-sig", "replace")) for line in first_lines]
    with parsing("a table"):
        separator = max(SEPARATORS, key=lambda separator: _fitness(lines, separator, wanted))
        rows, line_counts = zip(*records(lines, separator), strict=True)
        if (width := max(map(len, rows))) > _MOST_COLUMNS:
            raise InputError(f"It has {width:,} columns, and the limit is {_MOST_COLUMNS:,}. {_TRANSPOSE}")
        header = find_header(rows, wanted, spaced=separator == " ")
        if numbered_header and header.data_start == 0:
            refuse_counting(rows)
            if separator == "," and list(wanted) == ["1"]:
                _refuse_halves(rows)
        dialect = _dialect(rows[header.data_start :], separator)
        header_lines = (0, *line_counts)[header.data_start]
        body = _contents(path, sum(map(len, first_lines[:header_lines])))
        return grid_table(read_columns(body, header, dialect), header, decimal=dialect.decimal)


def _contents(path: Path, start: int, size: int = -1) -> bytes:
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        contents = file.read(size)
    if b"\0" in contents:  # pandas would cut a cell short there.
        raise InputError(
            'It is not UTF-8 text, an .xlsx workbook, a .mat file or an .npz file. Save it as "CSV UTF-8".'
        )
    return contents


def _first_lines(sample: bytes) -> list[bytes]:
    lines = sample.splitlines(keepends=True)
    if len(sample) == _SAMPLE_BYTES:
        lines.pop()
        if len(lines) < 3:
            raise InputError(f"Its lines are hundreds of thousands of characters long. {_TRANSPOSE}")
    return lines[:HEADER_SEARCH_ROWS]


def _fitness(lines: Sequence[str], separator: str, wanted: Sequence[str]) -> tuple[float, ...]:
    """How well a separator fits the header and the last lines, which are data; the main signs first."""
    try:
        rows = [row for row, _ in records(lines, separator) if any(map(str.strip, row))]
    except csv.Error:  # A wide row that it does not split is too long for one cell.
        rows = []
    last = rows[len(rows) // 2 :][-10:]
    splits = sum(len(row) > 1 for row in last)
    if not last or not (splits or separator == "\t"):  # A single column is read as if with tabs.
        return (-1,)
    header = max(rows, key=lambda row: (names_found(row, wanted), len(row)))
    cells = [cell for row in last for cell in row if cell.strip()]
    numbers = sum(map(is_number, cells))
    return (
        numbers > 0,
        names_found(header, wanted),
        not any(cell.endswith(",") for cell in last[-1]),
        separator not in ", " and 2 * splits > len(last),  # Commas and spaces also occur within cells.
        len(cells) <= len(header) * len(last),
        numbers / len(cells),
        splits > 0,
    )


def _refuse_halves(rows: Sequence[Sequence[str]]) -> None:
    if any(len(row) == 2 and all(row) for row in rows) and all(
        is_number(",".join(row)) for row in rows if row
    ):
        raise InputError(
            "Its rows could be two whole numbers each, or one number with a decimal comma. "
            "Put a row of names above the data."
        )


def _dialect(sample: Sequence[Sequence[str]], separator: str) -> Dialect:
    width = max(map(len, sample), default=0)
    if separator == ",":
        return Dialect(separator, ".", width)
    cells = [cell for row in sample for cell in row]
    decimal = decimal_mark(cells)
    if not decimal and separator == ";" and any("," in cell and is_number(cell) for cell in cells):
        decimal = ","
    columns = ([row[index] for row in sample if index < len(row)] for index in range(width))
    return Dialect(separator, decimal, width, as_text=not decimal and any(map(may_be_grouped, columns)))
