"""Write numbers as CSV, so that they read back exactly."""

import csv
import io
from collections.abc import Iterable, Sequence

from ..box import Array
from .numbers import is_number

_FORMULA_STARTS = ("=", "+", "-", "@")


def as_text_cell(name: str) -> str:
    """A name on one line that a spreadsheet shows as text and does not evaluate."""
    name = " ".join(name.split())
    return "'" + name if name.startswith(_FORMULA_STARTS) or is_number(name) else name


def csv_text(names: Iterable[str], values: Array, labels: Sequence[int] | None = None) -> str:
    """A header and one row for each row of `values`, after its label if there are any."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_text_cell, names))
    writer.writerows(zip(*([] if labels is None else [labels]), *values.T.tolist(), strict=True))
    return text.getvalue()
