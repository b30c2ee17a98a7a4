"""Time stamps as seconds, from numbers with a unit, times of day, durations and dates."""

from __future__ import annotations

import re
import warnings
from datetime import timedelta
from typing import Any

import numpy as np

from ..box import Array
from .numbers import cell_fault, is_number, numbers
from .table import Column, spellings, split_unit

_DAY = 86400.0
_SECONDS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "millisecond", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "μs", "usec", "micros", "microsecond", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nanoseconds"], 1e-9),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], _DAY),
}
_ROUND_PERIODS = [0.1, 0.2, 0.25, 0.5, 1, 2, 3, 4, 5, 6, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600]
_CLOCK_FACE = re.compile(r"(\d+):(\d\d)(?::(\d\d))?([.,]\d+)?")
_DURATION = re.compile(r"\d+ days .*|[-+.e\d]+ (sec|min|hr|days?)")  # Of pandas and of MATLAB.


def name_and_unit(column: Column) -> tuple[str, float | None]:
    """("elapsedtime", 0.001) for elapsed_time_ms."""
    name, unit = split_unit(spellings(column.name)[1])
    words = re.split(r"[ _/-]+", name.rpartition(".")[2] if column.variable else name)
    if len(words) > 1 and words[-1] in _SECONDS:
        unit = words.pop()
    return "".join(word for word in words if word != "in"), _SECONDS.get(unit or column.unit.casefold())


def seconds(column: Column) -> Array:
    """The stamps in seconds, or as they stand if nothing shows their unit."""
    cells = column.cells
    if len(faulty := np.flatnonzero(column.empty)):
        raise cell_fault(column, faulty, "a time")
    if cells.dtype.kind in "mM":
        return (cells - cells[:1]) / np.timedelta64(1, "s")
    if cells.dtype.kind not in "OU" or any(map(is_number, cells[:10])) or not len(cells):
        return _from_numbers(numbers(column), *name_and_unit(column))
    texts = [str(cell).strip() for cell in cells.tolist()]
    if isinstance(cells[0], timedelta) or _DURATION.fullmatch(texts[0]):
        stamps = _from_durations(texts)
    elif _CLOCK_FACE.fullmatch(texts[0]):
        stamps = _from_clock_faces(texts, f"{column.name} {column.unit}".lower())
    else:
        stamps = _from_dates(texts)
    if len(faulty := np.flatnonzero(np.isnan(stamps))):
        raise cell_fault(column, faulty, "a time")
    return stamps


def _from_numbers(stamps: Array, name: str, unit: float | None) -> Array:
    if unit or len(stamps) < 2:
        return stamps * (unit or 1.0)
    # Spreadsheets and MATLAB count days from an origin, so that a round step is an odd fraction.
    if 20_000 < stamps[0] < 80_000 or 700_000 < stamps[0] < 760_000:
        step = np.median(np.diff(stamps)) * _DAY
        if name.startswith("date") or np.isclose(step, _ROUND_PERIODS, rtol=0.005).any():
            return np.round((stamps - stamps[0]) * _DAY, 3)
    # Unix time, from 2001 to 2033, shows its unit by its size.
    return stamps / next((rate for rate in (1e3, 1e6, 1e9) if 1e9 < stamps[0] / rate < 2e9), 1.0)


def _from_clock_faces(texts: list[str], heading: str) -> Array:
    """Two fields are hours and minutes, unless they have a fraction or the heading says mm:ss."""
    in_minutes = any(text.count(":") == 1 and not text[-3:].startswith(":") for text in texts[:100])
    in_minutes = in_minutes or ("mm:ss" in heading and "h:mm" not in heading)

    def value(text: str) -> float:
        if not (match := _CLOCK_FACE.fullmatch(text)):
            return np.nan
        first, second, third, fraction = match.groups("")
        whole = 60 * int(first) + int(second)
        if third or not in_minutes:
            whole = 60 * whole + int(third or 0)
        return whole + float("0." + fraction[1:])

    stamps, turn = np.array([value(text) for text in texts], dtype=np.float64), 3600.0 if in_minutes else _DAY
    return stamps + turn * np.cumsum(np.diff(stamps, prepend=stamps[0]) < -turn / 2, dtype=np.float64)


def _from_durations(texts: list[str]) -> Array:
    import pandas as pd

    return pd.to_timedelta(texts, errors="coerce").total_seconds().to_numpy()


def _from_dates(texts: list[str]) -> Array:
    """01/02/2024 can be read in two ways; the right one parses throughout and has the evener steps."""
    if re.match(r"\d{4}-", texts[0]):
        return _parsed(texts, format="ISO8601")
    sample = [*texts[: -1 : 1 + len(texts) // 1000], texts[-1]]

    def misfit(dayfirst: bool) -> tuple[int, float]:
        stamps = _parsed(sample, dayfirst=dayfirst)
        return np.isnan(stamps).sum(), np.ptp(np.diff(stamps)) if len(stamps) > 1 else 0

    return _parsed(texts, dayfirst=min([False, True], key=misfit))


def _parsed(dates: list[str], **style: Any) -> Array:
    import pandas as pd

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        stamps = pd.to_datetime(dates, errors="coerce", utc=True, **style)
    return np.asarray((stamps - stamps.min()) / np.timedelta64(1, "s"))
