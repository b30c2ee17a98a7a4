"""Measured signals from text files, workbooks, .mat and .npz files, and data frames."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .errors import InputError
from .limits import MAX_DATA_BYTES, require_file
from .readers import containers
from .readers.faults import listed, located, parsing
from .readers.matlab import is_matlab, read_matlab
from .tables.arrays import array_tables, frame_table
from .tables.experiments import Experiment, experiments_in
from .tables.selection import select, signal_names
from .tables.table import Table
from .tables.text import read_text
from .tables.workbook import read_workbook

if TYPE_CHECKING:
    import pandas as pd

OneSource: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any]"
DataSource: TypeAlias = "OneSource | Sequence[OneSource]"
ColumnNames: TypeAlias = str | Sequence[str]

_SAMPLE_TIME_TOLERANCE = 0.02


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
            for selection in select(_tables(one, inputs + outputs), inputs + outputs):
                table, split, columns = selection
                names = signal_names(selection, inputs + outputs)
                layouts.append((_joined(names[: len(inputs)]), _joined(names[len(inputs) :])))
                with located(table.label):
                    _require_same_widths(layouts[0], layouts[-1])
                    label = ", ".join(filter(None, [place, table.label, split]))
                    experiments += experiments_in(table, _joined(columns), len(layouts[0][0]), label, split)
    input_names, output_names = layouts[0]
    dataset = Dataset(tuple(experiments), input_names, output_names, common_sample_time(experiments))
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
            f"Cannot read data from a {type(source).__name__}. "
            'Pass a path, a data frame or a dict of arrays, such as {"u": inputs, "y": outputs}.'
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


def _require_same_widths(first: Sequence[Sequence[str]], other: Sequence[Sequence[str]]) -> None:
    if list(map(len, first)) != list(map(len, other)):
        raise InputError(
            f"It has the signals {listed(_joined(other))}, but the first experiment has "
            f"{listed(_joined(first))}. Give every experiment the same signals."
        )


def common_sample_time(experiments: Sequence[Experiment]) -> float | None:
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
