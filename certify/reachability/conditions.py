"""Which runs a reachability question is about: their inputs, initial states and length."""

import os
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ...models.box import Array, Box, RangeLike, parse_range
from ...models.errors import InputError
from ...models.graph import Model
from ...models.simulation import respond
from ...models.state_files import checked_state, read_state
from ...verification.invariant import state_box
from ..excitation import Steps

MAX_HORIZON = 100_000
MAX_STEPS = 10**11
"""The samples times the horizon."""

_SHORTEST_HORIZON, _DOUBLINGS = 200, 5


@dataclass(frozen=True, eq=False)
class Conditions:
    """The runs that count: outputs y_k with washout ≤ k < horizon, from `initial_states`."""

    input_range: Box
    rate_limit: Array | None
    """The largest change of each input from one sample to the next."""
    initial_states: Box
    horizon: int
    washout: int


def initial_states(
    model: Model, input_range: Box, state: ArrayLike | str | os.PathLike[str] | None, span: RangeLike | None
) -> Box:
    if span is None:
        if isinstance(state, str | os.PathLike):
            state = read_state(state, model)
        point = checked_state(model, model.initial_state if state is None else state)
        return Box(point, point)
    if state is not None:
        raise InputError("Both an initial state and an initial range were given. Give one of them.")
    if not (isinstance(span, str) and span == "all"):
        return parse_range(span, model.state_size, "initial range")
    if not (box := state_box(model, input_range)).bounded:
        raise InputError(
            "This model has no bounded state box to draw initial states from. Give --initial-range LO:HI."
        )
    return box


def rate_limits(value: ArrayLike | None, size: int) -> Array | None:
    if value is None:
        return None
    try:
        limits = np.broadcast_to(np.array(value.split(",") if isinstance(value, str) else value, float), size)
    except (TypeError, ValueError):
        limits = np.zeros(1)
    if not np.all((limits > 0) & (limits < np.inf)):
        raise InputError(
            f"Cannot use the rate limit {value!r}. Give the largest change in a sample, above zero: "
            f"one for all inputs, or one for each of the {size}."
        )
    return limits


def require_affordable(count: int, horizon: int, washout: int) -> None:
    if not (isinstance(horizon, Integral) and 1 <= horizon <= MAX_HORIZON):
        raise InputError(
            f"The horizon is {horizon:,}. Give a whole number of samples from 1 to {MAX_HORIZON:,}."
        )
    if not 0 <= washout < horizon:
        raise InputError(f"The washout is {washout:,}. Give from 0 to {horizon - 1:,}, or a longer horizon.")
    if count * horizon > MAX_STEPS:
        raise InputError(
            f"{count:,} runs of {horizon:,} samples are past the limit of {MAX_STEPS:.0e} steps. "
            "Raise epsilon or shorten the horizon."
        )


@np.errstate(all="ignore")
def settling_horizon(model: Model, input_range: Box, starts: Box, generator: np.random.Generator) -> int:
    """Double the horizon until its second half moves no step response by 1% of the outputs' span."""
    levels = Steps().draw(generator, 32, 1, input_range)
    horizon = _SHORTEST_HORIZON // 2
    states, outputs = respond(model, levels.repeat(horizon, axis=1), starts.sample(generator, len(levels)))
    low, high = outputs.min(axis=(0, 1)), outputs.max(axis=(0, 1))
    for _ in range(_DOUBLINGS + 1):
        states, outputs = respond(model, levels.repeat(horizon, axis=1), states)
        low, high = np.minimum(low, outputs.min(axis=(0, 1))), np.maximum(high, outputs.max(axis=(0, 1)))
        horizon *= 2
        if not np.any(np.ptp(outputs, axis=1) > 0.01 * (high - low)):
            break
    return horizon
