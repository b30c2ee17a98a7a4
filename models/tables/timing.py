"""Which column is the clock, whether it ticks evenly, and the sample time."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from ..box import Array
from ..errors import InputError
from .numbers import numbers
from .stamps import name_and_unit, seconds
from .table import Column

JITTER = 0.2
"""The share of a sample time by which every step, or else every stamp, may be off."""

_CLOCKS = ["time", "timestamp", "datetime", "elapsedtime", "tout", "date"]
_DOUBTFUL_CLOCKS = ["t", "ts"]  # These are temperatures as often as times.
_PERIODS = ["ts", "dt", "sampletime", "samplingtime"]


def find_clock(candidates: Sequence[Column]) -> Column | None:
    names = [name_and_unit(column)[0] for column in candidates]
    for wanted in _CLOCKS + _DOUBTFUL_CLOCKS:
        for name, column in zip(names, candidates, strict=True):
            if name == wanted and (wanted in _CLOCKS or _ticks(column)):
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
        name, unit = name_and_unit(column)
        if name in _PERIODS and np.sum(filled := ~column.empty) == 1:
            with contextlib.suppress(InputError):
                period = float(numbers(column[filled])[0]) * (unit or 1.0)
                return period if period > 0 else None
    return None


def restarts(stamps: Array) -> np.ndarray:
    """Where the clock is set back to its start, as in logs that were joined end to end."""
    return np.flatnonzero((stamps[1:] < stamps[:-1]) & (stamps[1:] == stamps[:1])) + 1


def sample_time(column: Column, stamps: Array) -> float | None:
    if len(stamps) < 2:
        return None
    steps, mean = np.diff(stamps), float(stamps[-1] - stamps[0]) / (len(stamps) - 1)
    if 0 < steps.max() <= (1 + JITTER) * steps.min():
        return _rounded(mean, stamps)
    typical = float(np.quantile(steps, 0.5, method="lower"))
    uneven = (abs(steps - typical) > JITTER * typical) | (steps <= 0)
    off_grid = abs(stamps - stamps[0] - mean * np.arange(len(stamps))) >= JITTER * mean
    if not (uneven.any() and off_grid.any()):
        return _rounded(mean, stamps)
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


def _rounded(step: float, stamps: Array) -> float:
    """To the digits that the stamps hold: Unix time in a float resolves only a quarter of a microsecond."""
    digits = np.log10(stamps[-1] - stamps[0]) - np.log10(2 * np.spacing(abs(stamps[-1]) + abs(stamps[0])))
    return float(f"{step:.{int(np.clip(digits, 3, 12))}g}")
