"""Tables in Excel workbooks, one for each sheet."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..readers.faults import parsing
from .grid import HEADER_SEARCH_ROWS, find_header, grid_table, refuse_counting
from .table import Table


def read_workbook(path: Path, wanted: Sequence[str]) -> list[Table]:
    import openpyxl

    tables = []
    with parsing("an Excel workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and extensions, which do not matter here.
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # pyright: ignore  # Some writers record the wrong size.
            rows = [[_blanked(cell) for cell in row] for row in sheet.iter_rows(values_only=True)]
            header = find_header(rows[:HEADER_SEARCH_ROWS], wanted)
            if header.data_start == 0:
                refuse_counting(rows)
            width = len(header.names)
            body = [(row + [None] * width)[:width] for row in rows[header.data_start :]]
            columns = list(np.array(body, dtype=object).reshape(len(body), width).T)
            tables.append(grid_table(columns, header, f'sheet "{sheet.title}"' if len(sheets) > 1 else ""))
    return tables


def _blanked(cell: object) -> object:
    return None if isinstance(cell, str) and not cell.strip() else cell
