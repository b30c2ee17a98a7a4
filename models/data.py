"""Measured signals from text files, workbooks, .mat and .npz files, and data frames."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .box import Array, frozen_array
from .errors import InputError
from .limits import MAX_DATA_BYTES, require_file
from .readers import containers
from .readers.faults import listed, located, parsing
from .readers.matlab import is_matlab, read_matlab
from .tables import timing
from .tables.arrays import array_tables, frame_table
from .tables.numbers import numbers
from .tables.table import Column, Table, spellings
from .tables.text import read_text
from .tables.workbook import read_workbook

if TYPE_CHECKING:
    import pandas as pd

OneSource: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any]"
DataSource: TypeAlias = "OneSource | Sequence[OneSource]"
ColumnNames: TypeAlias = str | Sequence[str]

_SPLITS = ["train", "training", "est", "id", "val", "valid", "validation", "test"]
_RUN_LABEL = re.compile(r"(experiment|trial|episode)([ _]?id)?|(exp|run|batch)[ _]?id")
_SAMPLE_TIME_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class Experiment:
    """One unbroken record: inputs of shape (T, m) and outputs of shape (T, p)."""

    inputs: Array
    outputs: Array
    name: str = ""
    sample_time: float | None = None
    split: str | None = None
    """The ending of its column names, such as "train" for U_train, if the user gave only "U"."""


@dataclass(frozen=True, eq=False)
class Dataset:
    experiments: tuple[Experiment, ...]
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    sample_time: float | None


def column_names(names: ColumnNames) -> tuple[str, ...]:
    """A list of names, from a list or from text with commas."""
    parts = names.split(",") if isinstance(names, str) else map(str, names)
    return tuple(part.strip() for part in parts if part.strip())


def read_signals(
    source: DataSource, inputs: ColumnNames, outputs: ColumnNames = (), *, allow_constant: bool = False
) -> Dataset:
    """The named columns of every experiment in `source`, complete and evenly sampled.

    A column that never changes is refused unless `allow_constant`: nothing can be learnt from it.
    """
    inputs, outputs = column_names(inputs), column_names(outputs)
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not inputs or not sources:
        raise InputError("No data was named. Give a data file and its input columns, such as --inputs u1,u2.")
    experiments, layouts = [], []
    for number, one in enumerate(sources, 1):
        place = (
            os.fspath(one) if isinstance(one, str | os.PathLike) else f"table {number}" * (len(sources) > 1)
        )
        with located(place):
            for table, split, found in _matches(_tables(one, inputs + outputs), inputs + outputs):
                names = [
                    [column.name.replace(columns[0].variable or column.name, name, 1) if split else column.name
                     for column in columns]
                    for name, columns in zip(inputs + outputs, found, strict=True)
                ]  # fmt: skip
                layouts.append((_joined(names[: len(inputs)]), _joined(names[len(inputs) :])))
                with located(table.label):
                    _require_same_widths(layouts[0], layouts[-1])
                    label = ", ".join(filter(None, [place, table.label, split]))
                    experiments += _experiments(table, _joined(found), len(layouts[0][0]), label, split)
    dataset = Dataset(tuple(experiments), *layouts[0], _common_sample_time(experiments))
    if not allow_constant:
        with located(", ".join(os.fspath(s) for s in sources if isinstance(s, str | os.PathLike))):
            _require_variation(dataset)
    return dataset


def _joined(groups: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    return tuple(item for group in groups for item in group)


def _tables(source: Any, wanted: Sequence[str]) -> list[Table]:
    if isinstance(source, Mapping):
        return array_tables(source, wanted)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return [frame_table(source)]
    if hasattr(source, "columns"):  # Other data frames, such as those of Polars.
        return array_tables({name: np.asarray(source[name]) for name in source.columns}, wanted)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Cannot read data from a {type(source).__name__}. Pass a path, a data frame or a dict of arrays."
        )
    path = Path(source)
    require_file(path, MAX_DATA_BYTES)
    head = containers.signature(path)
    if is_matlab(head):
        return array_tables(read_matlab(path, MAX_DATA_BYTES), wanted)
    if not head.startswith(containers.ZIP_SIGNATURE):
        return [read_text(path, wanted)]
    with parsing("an .xlsx or .npz file"), containers.open_zip(path, MAX_DATA_BYTES) as archive:
        if all(name.endswith(".npy") for name in archive.namelist()):
            return array_tables(containers.read_npz(archive), wanted)
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError("It is a zip archive, but not .xlsx or .npz. Unpack it, or save it as CSV.")
    return read_workbook(path, wanted)


def _matches(
    tables: Sequence[Table], wanted: Sequence[str]
) -> Iterator[tuple[Table, str | None, list[list[Column]]]]:
    """Each table that has the names. Failing that, U and Y stand for U_train and Y_train, and so on."""
    matched = False
    for table in tables:
        with located(table.label):
            found = [table.find(name) for name in wanted]
            readings = {None: found} if any(found) else {
                split: [table.find(f"{name}_{split}") or table.find(name + split) for name in wanted]
                for split in _SPLITS
            }  # fmt: skip
            for split, columns in readings.items():
                if any(columns) and not all(columns):
                    raise _absent([table], [n for n, c in zip(wanted, columns, strict=True) if not c], split)
        for split, columns in readings.items():
            if all(columns):
                matched = True
                yield table, split, columns
    if not matched:
        raise _absent(tables, wanted, None)


def _absent(tables: Sequence[Table], names: Sequence[str], split: str | None) -> InputError:
    present = dict.fromkeys(name for table in tables for name in table.names)
    missing = listed(f"{name}_{split}" if split else name for name in names)
    advice = f"Choose among {listed(present, 30)}." if present else "It holds no table of numbers."
    remarks = dict.fromkeys(table.remark for table in tables if table.remark)
    return InputError(" ".join([f"There is no column {missing}.", advice, *remarks]))


def _experiments(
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
    clock = timing.find_clock(alongside)
    # Columns that stand beside longer ones end in empty cells.
    present = np.flatnonzero(~np.all([c.empty for c in [*signals, *filter(None, [clock])]], axis=0))
    if not len(present):
        raise InputError(f"There are no values in {listed(c.name for c in signals)}. Check the export.")
    length = present[-1] + 1 if table.is_grid else len(signals[0].cells)
    values = np.column_stack([numbers(column[:length]) for column in signals])

    cuts = {0, length}
    for column in alongside:
        if _RUN_LABEL.fullmatch(spellings(column.name)[1]):
            cuts.update(_label_changes(column[:length]))
    stamps = np.empty(0) if clock is None else timing.seconds(clock[:length])
    cuts.update(timing.restarts(stamps))
    experiments = []
    for start, end in pairwise(sorted(cuts)):
        period = timing.sample_time(clock[start:end], stamps[start:end]) if clock else None
        rows = f"rows {signals[0].rows[start]} to {signals[0].rows[end - 1]}" * (len(cuts) > 2)
        inputs, outputs = (frozen_array(part) for part in np.hsplit(values[start:end], [input_count]))
        label = ", ".join(filter(None, [name, rows]))
        experiments.append(Experiment(inputs, outputs, label, period or timing.stated_period(others), split))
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


def _require_same_widths(first: Sequence[Sequence[str]], other: Sequence[Sequence[str]]) -> None:
    if list(map(len, first)) != list(map(len, other)):
        raise InputError(
            f"It has the signals {listed(_joined(other))}, but the first experiment has "
            f"{listed(_joined(first))}. Give every experiment the same signals."
        )


def _common_sample_time(experiments: Sequence[Experiment]) -> float | None:
    timed = [(e.sample_time, e.name) for e in experiments if e.sample_time is not None]
    if not timed:
        return None
    (short, fast), (long, slow) = min(timed), max(timed)
    if long > short * (1 + _SAMPLE_TIME_TOLERANCE):
        raise InputError(
            f"The sample time is {short:.6g} in {fast}, but {long:.6g} in {slow}. "
            "Resample the experiments to one sample time."
        )
    return timed[0][0]


def _require_variation(dataset: Dataset) -> None:
    values = np.concatenate([np.hstack([e.inputs, e.outputs]) for e in dataset.experiments])
    for name, column in zip(dataset.input_names + dataset.output_names, values.T, strict=True):
        if column.min() == column.max():
            raise InputError(
                f'The column "{name}" is constant ({column[0]:g}), so it says nothing about the plant. '
                "Leave it out, or use data in which it varies."
            )
