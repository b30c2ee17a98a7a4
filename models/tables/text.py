"""Tables in text files, with commas, semicolons, tabs, bars or spaces between the cells."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..readers.faults import parsing
from .grid import HEADER_SEARCH_ROWS, find_header, grid_table, refuse_counting
from .numbers import decimal_mark, is_number
from .table import Table

_SPACES = r"\s+"
_COMMENT_MARK = re.compile(r"^[#%]+ +|^#(?=[a-z])")
_SPARE_COLUMNS = 2
_LONGEST_LINE = 100_000


def read_text(path: Path, wanted: Sequence[str], *, numbered_header: bool = True) -> Table:
    """`numbered_header` says that a first row 0, 1, 2, ... might be a header, and so is refused."""
    import pandas as pd

    contents = path.read_bytes()
    if b"\0" in contents:
        raise InputError(
            "It is not UTF-8 text, an .xlsx workbook, a .mat file or an .npz file. "
            'Save it as one of these, such as "CSV UTF-8".'
        )
    stream = io.TextIOWrapper(io.BytesIO(contents), encoding="utf-8-sig", errors="replace")
    lines = list(islice(stream, HEADER_SEARCH_ROWS))
    if max(map(len, lines), default=0) > _LONGEST_LINE:
        raise InputError(
            f"A line is longer than {_LONGEST_LINE:,} characters. "
            "Save a table with one row for each sample and one column for each signal."
        )
    with parsing("a table"):
        separator = _separator(lines)
        rows = [_split(_COMMENT_MARK.sub("", line), separator) for line in lines]
        header = find_header(rows, wanted)
        if numbered_header and header.data_start == 0:
            refuse_counting(rows)
        sample = rows[header.data_start :]
        cells = [cell for row in sample for cell in row]
        commas = separator == ";" and any("," in cell and is_number(cell) for cell in cells)
        decimal = "." if separator == "," else decimal_mark(cells, "," if commas else ".")
        # pandas takes cells beyond `names` in the first row for an index.
        width = max([len(header.names), *map(len, sample)]) + _SPARE_COLUMNS
        stream.seek(0)
        for _ in range(header.data_start):
            stream.readline()
        try:
            body = pd.read_csv(
                stream,
                sep=separator,
                names=range(width),
                decimal=decimal,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
            )
        except pd.errors.ParserError as error:
            if line := re.search(r"fields in line (\d+)", str(error)):
                raise _ragged(header.data_start + int(line[1]), "more", len(header.names)) from error
            raise

    # A cell too many or too few shifts values into the wrong column.
    filled, count = body.notna().to_numpy(), len(header.names)
    if len(long := np.flatnonzero(filled[:, count:].any(axis=1))):
        raise _ragged(header.data_start + long[0] + 1, "more", count)
    if separator == _SPACES and count and len(short := np.flatnonzero(filled[:, 0] & ~filled[:, count - 1])):
        raise _ragged(header.data_start + short[0] + 1, "fewer", count)
    return grid_table(body, header, decimal=decimal)


def _ragged(row: int, comparison: str, count: int) -> InputError:
    return InputError(
        f"Row {row} has {comparison} cells than the header's {count}. Give every column a name, and use a "
        "separator that no name or number contains, such as semicolons with decimal commas."
    )


def _split(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        line, separator = line.replace("\t", " ").strip(" \n"), " "
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _separator(lines: Sequence[str]) -> str:
    """Judged by the last lines of the sample, which are data."""
    filled = [line for line in lines if any(map(str.isdigit, line))]
    tail = filled[len(filled) // 2 :] or lines

    def share_of_numbers(separator: str) -> float:
        cells = [cell for line in tail for cell in _split(line, separator)]
        return sum(map(is_number, cells)) / max(len(cells), 1)

    present = [
        s for s in ";|\t," if 2 * sum(len(_split(line.strip(" "), s)) > 1 for line in tail) > len(tail)
    ]
    if present[:2] == ["\t", ","] and share_of_numbers(",") > share_of_numbers("\t"):
        return "," if all(",\t" in line for line in tail) else "\t"
    if present and present[0] != ",":
        return present[0]
    return max([",", _SPACES], key=share_of_numbers)
