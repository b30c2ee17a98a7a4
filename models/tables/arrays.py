"""Tables from named arrays (.mat, .npz, dicts) and from data frames."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..limits import MAX_WIDTH
from ..readers.matlab import MatlabObject
from ..readers.torch.checkpoint import as_array
from .numbers import is_number
from .table import Column, Table

if TYPE_CHECKING:
    import pandas as pd


def frame_table(frame: pd.DataFrame) -> Table:
    """Rows are counted from 1. An index that is named, or holds times, is a column too."""
    rows = np.arange(1, len(frame) + 1)
    columns = [
        Column(str(name).strip(), _cells(frame.iloc[:, index]), rows)
        for index, name in enumerate(frame.columns)
    ]
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        name = "time" if level.dtype.kind in "mM" else level.name
        if name is not None and str(name) not in (column.name for column in columns):
            columns.append(Column(str(name), _cells(level), rows))
    return Table(columns)


def _cells(series: pd.Series | pd.Index) -> np.ndarray:
    cells = series.to_numpy()
    return np.where(series.isna(), np.array(None), cells) if cells.dtype.kind == "O" else cells


def array_tables(variables: Mapping[str, Any], wanted: Sequence[str]) -> list[Table]:
    """One table, or one for each experiment if the wanted variables are lists or three-dimensional."""
    runs: dict[str, list[np.ndarray]] = {}
    remarks = []
    for name, value in _leaves(variables):
        if isinstance(value, MatlabObject):
            remarks.append(
                f'"{name}" is a MATLAB {value.class_name} object, which only MATLAB can decode: '
                "save its signals as plain arrays."
            )
        elif isinstance(value, np.ndarray) and value.size in value.shape:
            runs.setdefault(name, []).append(value.ravel())
        elif isinstance(value, np.ndarray) and value.ndim > 2:
            if value.ndim == 3 and value.shape[1] > max(value.shape[0], value.shape[2]):
                runs[name] = list(value)
            else:
                remarks.append(
                    f'It is unclear which axis of "{name}" {value.shape} is time: save it as (experiments, '
                    "samples, signals) with the samples longest, or save each experiment in its own file."
                )
        elif isinstance(value, np.ndarray):
            runs.setdefault(name, []).append(value)

    def table(index: int, count: int) -> Table:
        columns = [
            column
            for name, arrays in runs.items()
            if len(arrays) in (1, count) or count == 1
            for column in _columns(name, arrays[index % len(arrays)])
        ]
        label = f"experiment {index + 1}" if count > 1 else ""
        return Table(columns, label, remark=" ".join(remarks[:3]))

    first = table(0, 1)
    count = max((len(runs[c.variable or ""]) for name in wanted for c in first.find(name)), default=1)
    return [table(index, count) for index in range(count)]


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, f"{name}.{key}" if name else str(key))
    elif _are_simulink_signals(value):
        for number, signal in enumerate(value, 1):
            yield from _leaves(signal["values"], f"{name}.{_label(signal) or number}")
    elif isinstance(value, np.ndarray) and value.dtype.names:
        yield from _leaves({field: value[field] for field in value.dtype.names}, name)
    elif isinstance(value, list | tuple) and not all(is_number(v) or v is None for v in value):
        if all(isinstance(row, list | tuple) for row in value) and len(value) > max(map(len, value)):
            yield name, np.array(value, dtype=object)  # A matrix written as a list of rows.
        elif all(isinstance(item, np.ndarray) and item.size == 1 for item in value):
            yield name, np.array([item.item() for item in value])
        else:
            for item in value:
                yield from _leaves(item, name)
    elif isinstance(value, MatlabObject):
        yield name, value
    elif np.ma.is_masked(value):
        yield name, np.ma.array(value, dtype=float).filled(np.nan)
    elif not isinstance(value, str | bytes):
        yield name, np.asarray(as_array(value))


def _are_simulink_signals(value: Any) -> bool:
    """In Simulink's "structure with time", a struct array holds signals, and not experiments."""
    return isinstance(value, list) and all(
        isinstance(item, Mapping) and {"values", "dimensions", "label"} <= set(item) for item in value
    )


def _label(signal: Mapping[str, Any]) -> str:
    return signal["label"] if isinstance(signal["label"], str) else ""


def _columns(name: str, array: np.ndarray) -> list[Column]:
    """Time runs along the longer axis."""
    matrix = np.atleast_2d(array)
    matrix = matrix.T if matrix.shape[1] > matrix.shape[0] else matrix
    if matrix.shape[1] > MAX_WIDTH:
        return []
    rows = np.arange(1, len(matrix) + 1)
    return [
        Column(name if matrix.shape[1] == 1 else f"{name}[{index + 1}]", cells, rows, variable=name)
        for index, cells in enumerate(matrix.T)
    ]
