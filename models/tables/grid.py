"""Find the header and the data in rows of cells, below whatever title or notes come first."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat, takewhile

import numpy as np

from ..errors import InputError
from .numbers import is_missing_marker, is_number
from .table import Column, Table, is_empty, spellings

HEADER_SEARCH_ROWS = 200

_UNIT_ROWS = 2  # Some loggers put the kind of sampling below the units.
_NO_UNIT = re.compile(r"(?!1/[a-z])\d.*|true|false", re.IGNORECASE)
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|average|avg|mean|std|min(imum)?|max(imum)?):?", re.IGNORECASE
)


@dataclass(frozen=True)
class Header:
    names: list[str]
    data_start: int
    """The number of rows above the data."""
    units: Sequence[str] = ()


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _filled(row: Sequence[object]) -> list[str]:
    return list(filter(None, map(_text, row)))


def _is_words(row: Sequence[object]) -> bool:
    cells = [cell for cell in row if _text(cell)]
    return bool(cells) and all(
        isinstance(cell, str) and not is_number(cell) and not is_missing_marker(cell) for cell in cells
    )


def _is_units(row: Sequence[object]) -> bool:
    return _is_words(row) and not any(map(_NO_UNIT.fullmatch, _filled(row)))


def names_found(row: Sequence[object], wanted: Sequence[str]) -> int:
    line = spellings(" ".join(map(str, row)))[1]
    keys = {key for name in wanted if not is_number(name) and (key := spellings(name)[1]) in line}
    return len(keys and keys & {key for cell in _filled(row) for key in spellings(cell)[1:]})


def find_header(rows: Sequence[Sequence[object]], wanted: Sequence[str], *, spaced: bool = False) -> Header:
    """The widest row with most of the wanted names, else the widest row of words above the numbers.

    If the cells are `spaced`, the words of a note are cells too, so the header must match the data's width.
    """
    found = [names_found(row, wanted) for row in rows]
    if most := max(found, default=0):
        candidates = [index for index, count in enumerate(found) if count == most]
    else:
        widths = [sum(map(is_number, row)) for row in rows]
        first = next((index for index, width in enumerate(widths) if 2 * width > max(widths)), len(rows))
        candidates = [index for index in range(first) if _is_words(rows[index])]
    if not candidates:
        width = max((index + 1 for row in rows for index, cell in enumerate(row) if _text(cell)), default=0)
        return Header([str(index + 1) for index in range(width)], 0)
    if spaced and most:
        candidates = _as_wide_as_the_data(rows, candidates)
    top = max(candidates, key=lambda index: len(_filled(rows[index])))
    names = [_text(cell) for cell in rows[top]]
    while not names[-1]:
        names.pop()
    names = [name or str(index + 1) for index, name in enumerate(names)]
    below = list(takewhile(_is_units, rows[top + 1 : top + 1 + _UNIT_ROWS]))
    units = [_text(cell).strip("()[]") for cell in below[0]] if below else []
    return Header(names, top + 1 + len(below), units)


def _as_wide_as_the_data(rows: Sequence[Sequence[object]], candidates: list[int]) -> list[int]:
    width = next(len(row) for row in reversed(rows) if row)
    fitting = [index for index in candidates if len(rows[index]) == width]
    if other := next((index for index in fitting if rows[index] != rows[fitting[0]]), None):
        raise InputError(
            f"Row {fitting[0] + 1} and row {other + 1} could each be the header. Remove the one that is not."
        )
    return fitting or candidates


def refuse_counting(rows: Sequence[Sequence[object]]) -> None:
    """Unnamed columns are often headed 0, 1, 2, ... or 1, 2, 3, ..., which looks like data."""
    first = next(filter(None, map(_filled, rows)), [])
    if len(first) > 1 and any(first == [str(start + i) for i in range(len(first))] for start in (0, 1)):
        raise InputError(
            f"The first row, {', '.join(first[:4])}..., could be data or numbered column names. "
            "Put a row of names above the data."
        )


def grid_table(
    body: Sequence[np.ndarray], header: Header, label: str = "", decimal: str | None = None
) -> Table:
    """The table of the columns below the header. Rows without any cell are dropped."""
    if not body:
        return Table([], label, is_grid=True)
    kept = np.zeros(len(body[0]), dtype=bool)
    for cells in body:
        kept |= ~is_empty(cells)
        if kept.all():
            break
    if len(body) == 1 and kept.any():  # Here an empty row cannot be told from a missing value.
        kept[kept.argmax() : len(kept) - kept[::-1].argmax()] = True
    rows, part = np.flatnonzero(kept) + header.data_start + 1, slice(None) if kept.all() else kept
    units = chain(header.units, repeat(""))
    columns = [
        Column(name, cells[part], rows, decimal=decimal, unit=unit)
        for name, cells, unit in zip(header.names, body, units, strict=False)
    ]
    return Table(columns, label, is_grid=True)


def refuse_summary(labels: Column) -> None:
    """A last row such as "Total" or "Average" holds numbers too, but is no sample."""
    if labels.cells.dtype.kind == "O" and len(labels.cells) > 1:
        last = labels.cells[-1]
        if _SUMMARY.fullmatch(_text(last)) and last not in labels.cells[:-1].tolist():
            raise InputError(
                f'Row {labels.rows[-1]} is marked "{last}", so it looks like a summary and not a sample. '
                "Remove the rows below the data."
            )
