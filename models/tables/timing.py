"""Time stamps: which column holds them, whether they are even, and the sample time."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Sequence

import numpy as np

from ..box import Array
from ..errors import InputError
from .numbers import cell_fault, is_number, numbers
from .table import Column, spellings, split_unit

JITTER = 0.2
"""The share of a sample time by which every step, or else every stamp, may be off."""

_SECONDS = {
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "μs", "microseconds"], 1e-6),
    "ns": 1e-9,
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86400.0),
}
_CLOCKS = ["time", "timestamp", "datetime", "elapsedtime", "tout", "date"]
_DOUBTFUL_CLOCKS = ["t", "ts"]  # These are temperatures as often as times.
_PERIODS = ["ts", "dt", "sampletime", "samplingtime"]
_TIME_OF_DAY = re.compile(r"\d+:\d\d:\d\d([.,]\d+)?")
_DAY = 86400.0
_ROUND_PERIODS = [1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600]


def _name_and_unit(column: Column) -> tuple[str, float]:
    name, unit = split_unit(spellings(column.name)[1])
    words = re.split(r"[ _/-]+", name.rpartition(".")[2] if column.variable else name)
    if len(words) > 1 and words[-1] in _SECONDS:
        unit = words.pop()
    return "".join(words), _SECONDS.get(unit, 1.0)


def find_clock(candidates: Sequence[Column]) -> Column | None:
    for wanted in _CLOCKS + _DOUBTFUL_CLOCKS:
        for column in candidates:
            if _name_and_unit(column)[0] == wanted and (wanted in _CLOCKS or _ticks(column)):
                return column
    return None


def _ticks(column: Column) -> bool:
    """Whether most steps are about the same and positive."""
    with contextlib.suppress(InputError):
        steps = np.diff(seconds(column[~column.empty]))
        typical = np.median(steps) if len(steps) else 0.0
        return bool(typical > 0 and np.mean(abs(steps - typical) <= 0.05 * typical) > 0.7)
    return False


def stated_period(candidates: Sequence[Column]) -> float | None:
    """The value of a variable such as Ts, or of such a column with one entry."""
    for column in candidates:
        name, unit = _name_and_unit(column)
        if name in _PERIODS and np.sum(filled := ~column.empty) == 1:
            with contextlib.suppress(InputError):
                period = float(numbers(column[filled])[0]) * unit
                return period if period > 0 else None
    return None


def seconds(column: Column) -> Array:
    """The stamps in seconds, or as they stand if the column names no unit."""
    import pandas as pd

    cells, faulty = column.cells, np.flatnonzero(column.empty)
    if len(faulty):
        raise cell_fault(column, faulty, "a time")
    if cells.dtype.kind in "mM":
        return (cells - cells[:1]) / np.timedelta64(1, "s")
    if cells.dtype.kind not in "OU" or any(map(is_number, cells[:10])) or not len(cells):
        stamps, unit = numbers(column), _name_and_unit(column)[1]
        return stamps * (_DAY if unit == 1 and _is_date_serial(stamps) else unit)
    texts = pd.Series(cells).astype(str).str.strip()
    if _TIME_OF_DAY.fullmatch(texts.iloc[0]) or " days " in texts.iloc[0]:
        stamps = pd.to_timedelta(texts.str.replace(",", "."), errors="coerce").dt.total_seconds().to_numpy()
        readings = [stamps + _DAY * np.cumsum(np.diff(stamps, prepend=stamps[0]) < -_DAY / 2)]
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            styles = [{"format": "ISO8601"}]
            if not re.match(r"\d{4}-", texts.iloc[0]):
                styles = [{"dayfirst": False}, {"dayfirst": True}]
            dates = [pd.to_datetime(texts, errors="coerce", utc=True, **style) for style in styles]  # pyright: ignore
        readings = [(date - date.min()).dt.total_seconds().to_numpy() for date in dates]
    # 01/02/2024 can be read in two ways; the right one parses throughout and has the evener steps.
    stamps = min(readings, key=lambda r: (np.isnan(r).sum(), np.ptp(np.diff(r)) if len(r) > 1 else 0))
    if len(faulty := np.flatnonzero(np.isnan(stamps))):
        raise cell_fault(column, faulty, "a time")
    return stamps


def _is_date_serial(stamps: Array) -> bool:
    """Spreadsheets and MATLAB count days from an origin, so that a round step is an odd fraction."""
    if len(stamps) < 2 or not (20_000 < stamps[0] < 80_000 or 700_000 < stamps[0] < 760_000):
        return False
    return bool(np.isclose(np.median(np.diff(stamps)) * _DAY, _ROUND_PERIODS, rtol=0.005).any())


def restarts(stamps: Array) -> np.ndarray:
    """Where the clock is set back to its start, as in logs that were joined end to end."""
    return np.flatnonzero((np.diff(stamps) < 0) & (stamps[1:] == stamps[:1])) + 1


def sample_time(column: Column, stamps: Array) -> float | None:
    if len(stamps) < 2:
        return None
    steps = np.diff(stamps)
    mean, typical = float(stamps[-1] - stamps[0]) / len(steps), float(np.sort(steps)[(len(steps) - 1) // 2])
    uneven = (abs(steps - typical) > JITTER * typical) | (steps <= 0)
    off_grid = abs(stamps - stamps[0] - mean * np.arange(len(stamps))) >= JITTER * mean
    if not (uneven.any() and off_grid.any()):
        return float(f"{mean:.12g}")
    # Name a gap or a step back before mere jitter.
    gross = uneven & (abs(steps - typical) >= 0.9 * typical)
    first = int(np.argmax(gross if gross.any() else uneven))
    place = f'from row {column.rows[first]} to row {column.rows[first + 1]} of the column "{column.name}"'
    if steps[first] <= 0:
        raise InputError(
            f"Time does not advance {place}. Sort the rows and remove repeats, or mark separate runs in a "
            'column "experiment". If the stamps are merely too coarse, remove that column.'
        )
    raise InputError(
        f"The time stamps are uneven: the step {place} is {steps[first]:.6g}, where most are {typical:.6g}. "
        "Resample the data to one sample time, or split it into two files there."
    )
