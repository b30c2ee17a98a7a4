"""Cells to numbers. What could be read in two ways is refused."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from ..box import Array
from ..errors import InputError
from ..readers.faults import shortened
from .table import Column

_EXPONENT = r"(?:[eEdD][-+]?\d+)?"
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_HUNDREDS = re.compile(r"[-+]?[1-9]\d\d")
_MISSING = re.compile(r"[-+]?(nan|inf|infinity)|n/?a|null|none|missing|#.*", re.IGNORECASE)
_TRUTH = {"true": 1.0, "false": 0.0}


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    plain = rf"(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}"
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{other}]\d{{3}})+[{mark}]\d+|(?:['\xa0\u202f]\d{{3}})+(?:[{mark}]\d+)?)"
    return re.compile(rf"[-+]?(?:{plain}|{grouped})")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {
    mark: str.maketrans({mark: ".", "d": "e", "D": "e"} | dict.fromkeys(other + "'\xa0\u202f"))
    for mark, other in (".,", ",.")
}


def _cleaned(text: str) -> str:
    return text.strip().replace("\N{MINUS SIGN}", "-")


def is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return any(pattern.fullmatch(_cleaned(cell)) for pattern in _NUMBER.values())
    return isinstance(cell, int | float | np.number)


def is_missing_marker(cell: object) -> bool:
    return isinstance(cell, str) and bool(_MISSING.fullmatch(cell.strip()))


def decimal_mark(cells: Iterable[object]) -> str | None:
    """The mark of the first cell that can be read in one way only. 1,234 and 1.234 do not count."""
    for cell in cells:
        if isinstance(cell, str) and not _THOUSANDS.fullmatch(text := _cleaned(cell)):
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]
            if len(marks) == 1:
                return marks[0]
    return None


def may_be_grouped(cells: Iterable[object]) -> bool:
    """Whether they are like 987 and 1.234, which are probably whole numbers with a point at the thousands."""
    texts = [_cleaned(cell) for cell in cells if isinstance(cell, str)]
    return any(map(_HUNDREDS.fullmatch, texts)) and any(map(_THOUSANDS.fullmatch, texts))


def numbers(column: Column) -> Array:
    """The column's values, all finite."""
    cells = column.cells
    if cells.dtype.kind in "biuf":
        with np.errstate(invalid="ignore", over="ignore"):
            values = cells.astype(np.float64, copy=False)
    elif cells.dtype.kind in "OU":
        mark = decimal_mark(cells) or column.decimal
        if not mark and may_be_grouped(cells):
            doubtful = [bool(_THOUSANDS.fullmatch(_cleaned(str(cell)))) for cell in cells]
            raise cell_fault(column, np.flatnonzero(doubtful), "a number")
        values = np.array([_value(cell, mark or ".") for cell in cells.tolist()], dtype=np.float64)
    else:
        raise InputError(f'The column "{column.name}" holds {cells.dtype} values. Choose real numbers.')
    faulty = np.flatnonzero(~np.isfinite(values))
    if len(faulty):
        raise cell_fault(column, faulty, "a number")
    return values


def _value(cell: object, mark: str) -> float:
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, int | float | np.integer | np.floating) else np.nan
    text = _cleaned(cell)
    if _NUMBER[mark].fullmatch(text):
        return float(text.translate(_TO_PYTHON[mark]))
    return _TRUTH.get(text.lower(), np.nan)


def cell_fault(column: Column, faulty: np.ndarray, expected: str) -> InputError:
    first = column[faulty[:1]]
    cell, place = first.cells[0], f'Row {first.rows[0]} of the column "{column.name}"'
    others = f" ({len(faulty):,} rows are affected)" if len(faulty) > 1 else ""
    shown = shortened(str(cell))
    if first.empty[0] or is_missing_marker(shown):
        fault = "has no value" if first.empty[0] else f'holds "{shown}" in place of a value'
        return InputError(f"{place} {fault}{others}. Fill it in, or split the data into two files there.")
    if isinstance(cell, str) and is_number(cell):
        return InputError(
            f'{place} holds "{shown}", whose decimal mark is unclear{others}. '
            "Save the numbers with one decimal mark and no thousands separators."
        )
    return InputError(f'{place} holds "{shown}", which is not {expected}{others}. Correct or remove it.')
