"""Axis-aligned boxes: input ranges, state sets and output limits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError

Array: TypeAlias = NDArray[np.float64]


def frozen_array(values: ArrayLike) -> Array:
    """A read-only float64 copy, so that nothing changes under a verdict."""
    array = np.array(values, dtype=np.float64, order="C")
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class Box:
    """The points with low <= x <= high. Ends may be infinite."""

    low: Array
    high: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", frozen_array(self.low))
        object.__setattr__(self, "high", frozen_array(self.high))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Box) and self.pairs() == other.pairs()

    def __hash__(self) -> int:
        return hash(tuple(self.pairs()))

    def __len__(self) -> int:
        return len(self.low)

    def __str__(self) -> str:
        return ",".join(f"{low:.12g}:{high:.12g}" for low, high in self.pairs())

    @property
    def centre(self) -> Array:
        return self.low / 2 + self.high / 2

    @property
    def radius(self) -> Array:
        return self.high / 2 - self.low / 2

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())

    def pairs(self) -> list[tuple[float, float]]:
        return list(zip(self.low.tolist(), self.high.tolist(), strict=True))

    def contains(self, other: Box | Array) -> bool:
        """Whether a box, a point or every point of a batch lies inside."""
        low, high = (other.low, other.high) if isinstance(other, Box) else (other, other)
        return bool(np.all(self.low <= low) and np.all(high <= self.high))

    def hull(self, other: Box) -> Box:
        return Box(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def sample(self, generator: np.random.Generator, *shape: int) -> Array:
        """Uniform points of a bounded box, with shape (*shape, len(self))."""
        return generator.uniform(self.low, self.high, (*shape, len(self)))


RangeLike: TypeAlias = Box | str | Sequence[float] | Sequence[Sequence[float]] | Array


def refuse_two_arrays(value: object) -> None:
    """With two signals, `(u.min(0), u.max(0))` would pass for two intervals."""
    if isinstance(value, tuple | list) and len(value) == 2 and all(getattr(v, "ndim", 0) for v in value):
        raise InputError(
            "A range is given as two arrays, which may be the lows and the highs or two (low, high) pairs. "
            "Pass list(zip(lows, highs)), or one array with a row for each signal."
        )


def parse_range(value: RangeLike, size: int, what: str = "input range", *, finite: bool = True) -> Box:
    """Read "LO:HI[,LO:HI...]", one pair or a list of pairs. One pair serves for all `size` signals."""
    refuse_two_arrays(value)
    if isinstance(value, Box):
        entries = value.pairs()
    elif isinstance(value, str):
        entries = [part.split(":") for part in value.split(",")]
    else:
        entries = value
    try:
        ends = np.atleast_2d(np.array(entries, dtype=np.float64))
    except (TypeError, ValueError):
        ends = np.empty((0, 0))
    if ends.ndim != 2 or ends.shape[1] != 2 or np.isnan(ends).any():
        raise InputError(f"Cannot read the {what} {value!r}. Write LO:HI, such as -1:1, or LO:HI,LO:HI,...")
    if len(ends) not in (1, size):
        raise InputError(
            f"The {what} has {len(ends)} intervals, but the model needs {size}. "
            "Give one LO:HI for all signals, or one for each."
        )
    for low, high in ends:
        if finite and not np.isfinite([low, high]).all():
            raise InputError(f"The {what} {low:g}:{high:g} is not finite. Give the real limits.")
        if low >= high:
            fault = "empty" if low == high else "reversed"
            raise InputError(f"The {what} {low:g}:{high:g} is {fault}. Write LO:HI with LO below HI.")
    return Box(np.broadcast_to(ends[:, 0], size), np.broadcast_to(ends[:, 1], size))
