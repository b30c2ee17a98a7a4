"""Cut the chosen columns into unbroken, evenly sampled records."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..box import Array, frozen_array
from ..errors import InputError
from ..readers.faults import listed
from . import timing
from .grid import refuse_summary
from .numbers import numbers
from .stamps import seconds
from .table import Column, Table, spellings

_RUN_LABEL = re.compile(r"(experiment|trial|episode)([ _]?id)?|(exp|run|batch)[ _]?id")


@dataclass(frozen=True, eq=False)
class Experiment:
    """One unbroken record: inputs of shape (T, m) and outputs of shape (T, p)."""

    inputs: Array
    outputs: Array
    name: str = ""
    sample_time: float | None = None
    split: str | None = None
    """The ending of its column names, such as "train" for U_train, if the user gave only "U"."""


def experiments_in(
    table: Table, signals: Sequence[Column], input_count: int, name: str, split: str | None
) -> list[Experiment]:
    if len(set(signals)) < len(signals):
        twice = next(column.name for column in signals if signals.count(column) > 1)
        raise InputError(f'The column "{twice}" is named twice. Name each input and output once.')
    if len({len(column.cells) for column in signals}) > 1:
        lengths = ", ".join(f'"{column.name}" has {len(column.cells)}' for column in signals)
        raise InputError(f"The signals differ in length: {lengths} samples. Name those of one experiment.")
    others = [column for column in table.columns if column not in signals]
    alongside = [column for column in others if len(column.cells) == len(signals[0].cells)]
    if table.is_grid:
        for column in others:
            refuse_summary(column)
    clock = timing.find_clock(alongside)
    present = ~np.all([column.empty for column in [*signals, *filter(None, [clock])]], axis=0)
    if not present.any():
        raise InputError(f"There are no values in {listed(c.name for c in signals)}. Check the export.")
    # Columns that stand beside longer ones end in empty cells.
    length = len(present) - (int(present[::-1].argmax()) if table.is_grid else 0)
    values = np.column_stack([numbers(column[:length]) for column in signals])

    cuts = {0, length}
    for column in alongside:
        if _RUN_LABEL.fullmatch(spellings(column.name)[1]):
            cuts.update(_label_changes(column[:length]))
    stamps = np.empty(0) if clock is None else seconds(clock[:length])
    cuts.update(timing.restarts(stamps))
    experiments, stated_period = [], timing.stated_period(others)
    for start, end in pairwise(sorted(cuts)):
        period = timing.sample_time(clock[start:end], stamps[start:end]) if clock else None
        rows = f"rows {signals[0].rows[start]} to {signals[0].rows[end - 1]}" * (len(cuts) > 2)
        inputs, outputs = (frozen_array(part) for part in np.hsplit(values[start:end], [input_count]))
        label = ", ".join(filter(None, [name, rows]))
        experiments.append(Experiment(inputs, outputs, label, period or stated_period, split))
    return experiments


def _label_changes(labels: Column) -> np.ndarray:
    """A label may stand in every row of its run, or only in the first."""
    filled = np.flatnonzero(~labels.empty)
    starts = filled[1:][labels.cells[filled[1:]] != labels.cells[filled[:-1]]]
    seen = set(labels.cells[filled[:1]].tolist())
    for start in starts:
        if labels.cells[start] in seen:
            raise InputError(
                f'Row {labels.rows[start]} returns to an earlier value of "{labels.name}". '
                "Sort the rows so that each experiment stands together."
            )
        seen.add(labels.cells[start])
    return starts
