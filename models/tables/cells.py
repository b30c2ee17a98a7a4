"""Cut delimited text into cells. A row with a cell too many or too few is refused, as its values shift."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .grid import Header
from .plain import plain_columns
from .table import is_empty

SEPARATORS = ";|\t, "
"""In the order of preference. A space stands for any run of spaces and tabs."""

_COMMENT = re.compile(rb"^[#%] [^\r\n]*", re.MULTILINE)


class Dialect(NamedTuple):
    separator: str
    decimal: str | None
    """None if the first rows do not show it."""
    width: int
    """The most cells in one of the first rows."""
    as_text: bool = False
    """Whether numbers are left as written, because their decimal mark is in doubt."""


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Each row with the number of lines up to its end: a quoted cell may hold line breaks."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((row, reader.line_num) for row in reader)


def read_columns(body: bytes, header: Header, dialect: Dialect) -> list[np.ndarray]:
    """One array for each name in the header, with one entry for each row of `body`."""
    count = len(header.names)
    plain = None if dialect.as_text else plain_columns(body, dialect.separator, dialect.decimal or ".")
    if plain is not None and len(plain) == count:
        return list(plain)
    if b"#" in body or b"%" in body:
        body = _COMMENT.sub(b"", body)
    columns = _any_cells(body, header, dialect)
    for spare in columns[count:]:
        if len(long := np.flatnonzero(~is_empty(spare))):
            raise _ragged(header, long[0], "more")
    if count > 1 and (short := _short_row(body, columns[:count], dialect.separator)) is not None:
        raise _ragged(header, short, "fewer")
    return columns[:count]


def _text(body: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(body), encoding="utf-8-sig", errors="replace")


def _any_cells(body: bytes, header: Header, dialect: Dialect) -> list[np.ndarray]:
    import pandas as pd

    # pandas takes cells beyond `names` in the first row for an index. Later rows may end in separators.
    width = max(len(header.names), dialect.width) + 2
    try:
        frame = pd.read_csv(
            _text(body),
            sep=r"\s+" if dialect.separator == " " else dialect.separator,
            names=range(width),
            decimal=dialect.decimal or ".",
            dtype=object if dialect.as_text else None,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,  # In pieces, a column could be text in one and numbers in the next.
        )
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise _ragged(header, int(line[1]) - 1, "more") from error
        raise
    return [frame[index].to_numpy() for index in range(width)]


def _short_row(body: bytes, columns: list[np.ndarray], separator: str) -> int | None:
    """Writers may leave out empty cells at the end of a row, but between spaces no cell can be empty."""
    blank = is_empty(columns[-1])
    if not blank.any():
        return None
    lacking = blank & ~is_empty(columns[0])
    if separator == " ":
        return int(lacking.argmax()) if lacking.any() else None
    # A lone gap in a column of numbers is a lost cell, unless its separator is there.
    suspects = set(np.flatnonzero(lacking[1:-1] & ~blank[:-2] & ~blank[2:]) + 1)
    if not suspects or columns[-1].dtype.kind != "f":
        return None
    rows = enumerate(records(_text(body), separator))
    return next((index for index, (row, _) in rows if index in suspects and len(row) < len(columns)), None)


def _ragged(header: Header, index: int, comparison: str) -> InputError:
    return InputError(
        f"Row {header.data_start + index + 1} has {comparison} cells than the header's {len(header.names)}. "
        "Give every row one cell for each name, and use a separator that no name or number contains, "
        "such as semicolons with decimal commas."
    )
