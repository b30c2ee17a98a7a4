"""Named columns, and how a name that the user typed finds them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..readers.faults import listed

_UNIT = re.compile(r"(.+?)\s*[(\[]([^()\[\]]*)[)\]]")


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: np.ndarray
    """As stored: numbers, text or dates. An empty cell is NaN or None."""
    rows: np.ndarray
    """The row of each cell, as the user's editor counts."""
    variable: str | None = None
    """The matrix that this is one column of."""
    decimal: str | None = None
    """The decimal mark of the file, if it shows one, for cells that could be read in two ways."""
    unit: str = ""
    """From a row of units below the header."""

    def __getitem__(self, part: slice | np.ndarray) -> Column:
        return replace(self, cells=self.cells[part], rows=self.rows[part])

    @property
    def empty(self) -> np.ndarray:
        return is_empty(self.cells)


@dataclass(frozen=True, eq=False)
class Table:
    columns: Sequence[Column]
    label: str = ""
    """The sheet or experiment, if the file has several."""
    is_grid: bool = False
    """Whether this is a sheet or a text file, whose columns have numbers and may end at different rows."""
    remark: str = ""
    """What else the file holds, for the message about a name that is missing."""

    def find(self, name: str) -> list[Column]:
        """The column of that name, every column of a matrix of that name, or none."""
        for depth in range(3):
            wanted = spellings(name)[min(depth, 1)]
            found = [c for c in self.columns if wanted in _known_as(c, depth)]
            if len(found) > 1 and (found[0].variable is None or len({c.variable for c in found}) > 1):
                raise InputError(
                    f'"{name}" could mean any of the columns {listed(c.name for c in found)}. '
                    "Give the full name or the column's number, or rename one."
                )
            if found:
                return found
        if self.is_grid and name.isdecimal() and 1 <= int(name) <= len(self.columns):
            return [self.columns[int(name) - 1]]
        return []

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(column.variable or column.name for column in self.columns))


def is_empty(cells: np.ndarray) -> np.ndarray:
    unequal = cells != cells  # NaN and NaT.
    return unequal | np.equal(cells, np.array(None)) if cells.dtype.kind == "O" else unequal


def split_unit(name: str) -> tuple[str, str]:
    """("Heater 1", "%") for "Heater 1 (%)"."""
    match = _UNIT.fullmatch(name)
    return (match[1], match[2].strip()) if match else (name, "")


def spellings(name: str) -> tuple[str, str, str]:
    """A name as written; without letter case and extra spaces; and also without its unit."""
    folded = " ".join(name.split()).casefold().removeprefix("'")  # The apostrophe marks a name as text.
    return name.strip(), folded, split_unit(folded)[0]


def _known_as(column: Column, depth: int) -> set[str]:
    names = {column.name, column.variable or column.name}
    if column.variable:  # A struct's field answers to its own name too.
        names |= {name.rpartition(".")[2] for name in names if depth}
    return {spellings(name)[depth] for name in names}
