"""Vectors that users pass in, with one value for each input, output or state."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..models.box import Array, Box
from ..models.errors import InputError


def signal_vector(value: ArrayLike | None, names: Sequence[str], what: str, *, finite: bool = True) -> Array:
    """A copy of the values. Without `finite`, None and NaN stand for missing ones."""
    try:
        if isinstance(value, np.ma.MaskedArray):
            value = np.ma.filled(value.astype(np.float64), np.nan)
        vector = np.full(len(names), np.nan) if value is None else np.array(value, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        raise InputError(f"The {what} {value!r} is not a list of numbers.") from None
    if len(vector) != len(names):
        listed = f": {', '.join(names)}" if len(names) <= 8 else ""
        raise InputError(f"The {what} has {len(vector)} value(s), but needs {len(names)}{listed}.")
    if finite and not abs(vector).max() < 1e100:
        raise InputError(f"The {what} {vector.tolist()} is not finite. Give a number for each signal.")
    return vector


def bound_vector(value: ArrayLike, names: Sequence[str], what: str) -> Array:
    """Sizes that are not negative. One number serves for all signals."""
    vector = signal_vector([value] * len(names) if np.isscalar(value) else value, names, what)  # pyright: ignore
    if (vector < 0).any():
        raise InputError(f"The {what} {vector.tolist()} is negative. Give its size.")
    return vector


def resting_input(value: ArrayLike | None, names: Sequence[str], limits: Box) -> Array:
    """The input under which a plant starts at rest. By default it is the centre of the range."""
    held = limits.centre if value is None else signal_vector(value, names, "initial input")
    if not limits.contains(held):
        raise InputError(f"The initial input lies outside the input range {limits}. Move it inside.")
    return held


def described(names: Sequence[str], values: Array) -> str:
    return ", ".join(f"{name} = {value:.4g}" for name, value in zip(names, values, strict=True))
