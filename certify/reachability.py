"""Which outputs a model can reach: sampled, attained by optimised inputs, and guaranteed."""

from __future__ import annotations

import os
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..models.box import Array, Box, RangeLike, parse_range
from ..models.errors import InputError
from ..models.graph import Model
from ..models.loading import ModelSource, load
from ..models.options import ReadOptions
from ..models.progress import Progress, silent
from ..models.simulation import respond
from ..models.state_files import checked_state, read_state
from ..verification.invariant import state_box
from ..verification.outputs import contracted_output_box, output_box
from .excitation import Distribution, Steps, Windows
from .reachability_result import Conditions, Reachability
from .reachability_search import optimise_extremes, sample_extremes
from .results import Effort, ModelResult
from .scenario import DEFAULT_BETA, DEFAULT_EPSILON, sample_count
from .verdict import input_box, prove

MAX_HORIZON = 100_000
MAX_STEPS = 10**11
"""The samples times the horizon."""

_SHORTEST_HORIZON, _DOUBLINGS = 200, 5


def reach(
    source: ModelSource | ModelResult,
    input_range: RangeLike | None = None,
    *,
    safe_outputs: RangeLike | None = None,
    epsilon: float = DEFAULT_EPSILON,
    beta: float = DEFAULT_BETA,
    horizon: int | None = None,
    washout: int = 0,
    distribution: Distribution | None = None,
    rate_limit: ArrayLike | None = None,
    initial_state: ArrayLike | str | os.PathLike[str] | None = None,
    initial_range: RangeLike | Literal["all"] | None = None,
    seed: int = 0,
    effort: Effort = "quick",
    options: ReadOptions | None = None,
    progress: Progress = silent,
) -> Reachability:
    """Bound the outputs y_k for washout ≤ k < horizon, and hold them against `safe_outputs`.

    `source` may be the result of a check, whose range and proof are then used. Runs start from the model's
    own initial state, from `initial_state`, or anywhere in `initial_range` ("all" is the invariant box).
    The default horizon is long enough for step responses to settle.
    """
    checked = source if isinstance(source, ModelResult) else None
    model = source.model if isinstance(source, ModelResult) else load(source, options)
    model.require_output()
    box = checked.input_range if checked and input_range is None else input_box(model, input_range)
    safe = (
        None
        if safe_outputs is None
        else parse_range(safe_outputs, model.output_size, "range of safe outputs", finite=False)
    )
    distribution = Steps() if distribution is None else distribution
    if isinstance(distribution, Windows):
        distribution.require_inside(box)
    count = sample_count(epsilon, beta, 2 * model.output_size)
    generator = np.random.default_rng(seed)
    starts = _initial_states(model, box, initial_state, initial_range)
    if horizon is None:
        horizon = washout + _settling_horizon(model, box, starts, generator.spawn(1)[0])
        if isinstance(distribution, Windows):
            horizon = min(horizon, max(distribution.longest // 2, 1))
    _require_affordable(count, horizon, washout)
    conditions = Conditions(box, _rate_limits(rate_limit, model.input_size), starts, horizon, washout)
    sampled, extremes = sample_extremes(model, conditions, distribution, count, generator, progress)
    extremes = optimise_extremes(model, conditions, extremes, generator, progress)
    if checked is None or checked.input_range != box or not checked.state_box.contains(starts):
        checked = prove(model, box, effort=effort, state_cover=starts, progress=progress)
    plain = output_box(model, box, checked.state_box, starts)
    guaranteed = plain
    if checked.verdict == "proved" and (constants := checked.constants) is not None:
        rest = _point_of_rest(model, box, checked.state_box, constants.settling_steps)
        guaranteed = contracted_output_box(model, box, checked.state_box, starts, constants, rest)
    return Reachability(
        model=model,
        conditions=conditions,
        distribution=str(distribution),
        epsilon=epsilon,
        beta=beta,
        seed=seed,
        samples=count,
        sampled=sampled,
        extremes=tuple(extremes),
        guaranteed=guaranteed,
        uses_certificate=guaranteed != plain,
        safe_outputs=safe,
    )


def _initial_states(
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


def _rate_limits(value: ArrayLike | None, size: int) -> Array | None:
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


def _require_affordable(count: int, horizon: int, washout: int) -> None:
    if not 1 <= horizon <= MAX_HORIZON:
        raise InputError(f"The horizon is {horizon:,}. Give from 1 to {MAX_HORIZON:,} samples.")
    if not 0 <= washout < horizon:
        raise InputError(f"The washout is {washout:,}. Give from 0 to {horizon - 1:,}, or a longer horizon.")
    if count * horizon > MAX_STEPS:
        raise InputError(
            f"{count:,} runs of {horizon:,} samples are past the limit of {MAX_STEPS:.0e} steps. "
            "Raise epsilon or shorten the horizon."
        )


@np.errstate(all="ignore")
def _settling_horizon(model: Model, input_range: Box, starts: Box, generator: np.random.Generator) -> int:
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


def _point_of_rest(model: Model, input_range: Box, states: Box, settling_steps: int) -> Array:
    """Near the equilibrium of a contracting model for the centre of the range."""
    rest, _ = respond(model, np.tile(input_range.centre, (min(4 * settling_steps, MAX_HORIZON), 1)))
    return rest.clip(states.low, states.high)
