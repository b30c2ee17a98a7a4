"""Write numbers as CSV, so that they read back exactly."""

import csv
import io
from collections.abc import Iterable, Sequence

from pydantic_core import to_json

from ..box import Array
from .numbers import is_number

_FORMULA_STARTS = ("=", "+", "-", "@")
_CELLS_AT_ONCE = 50_000


def as_text_cell(name: str) -> str:
    """A name on one line that a spreadsheet shows as text and does not evaluate."""
    name = " ".join(name.split())
    return "'" + name if name.startswith(_FORMULA_STARTS) or is_number(name) else name


def csv_text(names: Iterable[str], values: Array, labels: Sequence[int] | None = None) -> str:
    """A header and one row for each row of `values`, after its label if there are any."""
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(map(as_text_cell, names))
    parts, length = [header.getvalue()], max(1, _CELLS_AT_ONCE // values.shape[1])
    for start in range(0, len(values), length):
        columns = values[start : start + length].T.tolist()
        if labels is not None:
            columns.insert(0, labels[start : start + length])
        # A JSON writer finds the shortest digits several times faster than repr does.
        rows = to_json(list(zip(*columns, strict=True))).decode()
        parts.append(rows[2:-2].replace("],[", "\n") + "\n")
    return "".join(parts)
