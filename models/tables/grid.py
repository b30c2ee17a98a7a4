"""Find the header and the data in rows of cells, below whatever title or notes come first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from .numbers import is_missing_marker, is_number
from .table import Column, Table, spellings

if TYPE_CHECKING:
    import pandas as pd

HEADER_SEARCH_ROWS = 200


@dataclass(frozen=True)
class Header:
    names: list[str]
    data_start: int
    """The number of rows above the data."""


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _filled(row: Sequence[object]) -> list[object]:
    return [cell for cell in row if _text(cell)]


def _is_words(row: Sequence[object]) -> bool:
    cells = _filled(row)
    return bool(cells) and all(
        isinstance(cell, str) and not is_number(cell) and not is_missing_marker(cell) for cell in cells
    )


def find_header(rows: Sequence[Sequence[object]], wanted: Sequence[str]) -> Header:
    """The row with most of the wanted names, else the widest row of words above the numbers."""
    keys = {spellings(name)[1] for name in wanted if not is_number(name)}

    def score(index: int) -> tuple[int, int]:
        cells = _filled(rows[index])
        return len(keys & {key for cell in cells for key in spellings(_text(cell))[1:]}), len(cells)

    top = max(range(len(rows)), key=score, default=None)
    if top is None or score(top)[0] == 0:
        widths = [sum(map(is_number, row)) for row in rows]
        first = next((index for index, width in enumerate(widths) if 2 * width > max(widths)), len(rows))
        top = max((index for index in range(first) if _is_words(rows[index])), key=score, default=None)
        if top is None:
            return _no_header(rows)
    names = [_text(cell) for cell in rows[top]]
    while not names[-1]:
        names.pop()
    names = [name or str(index + 1) for index, name in enumerate(names)]
    below = rows[top + 1] if top + 1 < len(rows) else ()
    has_units = _is_words(below) and not any(_text(cell)[0].isdigit() for cell in _filled(below))
    has_units = has_units and not {"true", "false"} & {_text(cell).lower() for cell in below}
    return Header(names, top + 1 + has_units)


def refuse_counting(rows: Sequence[Sequence[object]]) -> None:
    """Unnamed columns are often headed 0, 1, 2, ... or 1, 2, 3, ..., which looks like data."""
    first = [_text(cell) for cell in next(filter(None, map(_filled, rows)), [])]
    if len(first) > 1 and any(first == [str(start + i) for i in range(len(first))] for start in (0, 1)):
        raise InputError(
            f"The first row, {', '.join(first[:4])}..., could be data or numbered column names. "
            "Put a row of names above the data."
        )


def _no_header(rows: Sequence[Sequence[object]]) -> Header:
    width = max((index + 1 for row in rows for index, cell in enumerate(row) if _text(cell)), default=0)
    return Header([str(index + 1) for index in range(width)], 0)


def grid_table(body: pd.DataFrame, header: Header, label: str = "", decimal: str = ".") -> Table:
    """The table of the rows below the header. Rows without any cell are dropped."""
    width, rows = len(header.names), np.arange(len(body)) + header.data_start + 1
    kept = np.array(body.notna().any(axis=1))
    if width == 1 and kept.any():  # Here an empty row cannot be told from a missing value.
        kept[kept.argmax() : len(kept) - kept[::-1].argmax()] = True
    if not kept.all():
        body, rows = body.iloc[np.flatnonzero(kept)], rows[kept]
    columns = [
        Column(name, body.iloc[:, index].to_numpy(), rows, decimal=decimal)
        for index, name in enumerate(header.names[: body.shape[1]])
    ]
    return Table(columns, label, is_grid=True)
