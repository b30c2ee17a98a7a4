"""`reach`: find the three boxes."""

from __future__ import annotations

import os
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ...models.box import Box, RangeLike, parse_range
from ...models.errors import InputError
from ...models.loading import ModelSource
from ...models.options import ReadOptions
from ...models.progress import Progress, silent
from ...models.simulation import respond
from ...verification.constants import Constants
from ...verification.outputs import contracted_output_box, output_box
from ..excitation import Distribution, Steps, Windows
from ..results import Effort, ModelResult, Requirement
from ..reuse import Basis, CertificateSource, Checked, find_basis, require_level
from ..saturation import saturation_notes
from ..scenario import DEFAULT_BETA, DEFAULT_EPSILON, sample_count
from .conditions import (
    MAX_HORIZON,
    Conditions,
    initial_states,
    rate_limits,
    require_affordable,
    settling_horizon,
)
from .results import Reachability, box_of


def reach(
    source: ModelSource | Checked,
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
    require: Requirement = "statistical",
    certificate: CertificateSource | None = None,
    seed: int = 0,
    effort: Effort = "quick",
    options: ReadOptions | None = None,
    progress: Progress = silent,
) -> Reachability:
    """Bound the outputs y_k for washout ≤ k < horizon, and hold them against `safe_outputs`.

    Runs start from the model's own initial state, from `initial_state`, or anywhere in `initial_range`
    ("all" is the invariant box). The default horizon is long enough for step responses to settle. The result
    of a check in place of the model, or a `certificate` that the checker accepts, saves the proof search.
    """
    from .search import optimise_extremes, sample_extremes

    require_level(require)
    if isinstance(distribution, str):
        raise InputError("Pass the distribution as an object, such as Steps(), Multisine() or Noise().")
    basis = find_basis(source, input_range, certificate, options, progress)
    model, box = basis.model, basis.input_range
    model.require_output()
    if safe_outputs is not None:
        safe_outputs = parse_range(safe_outputs, model.output_size, "safe range", finite=False)
    distribution = Steps() if distribution is None else distribution
    if isinstance(distribution, Windows):
        distribution.require_inside(box)
    count = sample_count(epsilon, beta, 2 * model.output_size)
    generator = np.random.default_rng(seed)
    starts = initial_states(model, box, initial_state, initial_range)
    if horizon is None:
        horizon = washout + settling_horizon(model, box, starts, generator.spawn(1)[0])
        if isinstance(distribution, Windows):
            horizon = min(horizon, max(distribution.longest // 2, 1))
    require_affordable(count, horizon, washout)
    conditions = Conditions(box, rate_limits(rate_limit, model.input_size), starts, horizon, washout)

    extremes, overflowed = sample_extremes(model, conditions, distribution, count, generator, progress)
    seen = box_of(extremes)
    checked = _covering(basis, starts, effort, progress)
    proved = checked.constants if checked.verdict == "proved" else None
    extremes = optimise_extremes(model, conditions, extremes, proved, generator, progress)
    plain = output_box(model, box, checked.state_box, starts)
    guaranteed = plain if proved is None else _contracted(checked, proved, starts)
    return Reachability(
        model=model,
        conditions=conditions,
        distribution=str(distribution),
        epsilon=epsilon,
        beta=beta,
        seed=seed,
        samples=count,
        sampled=Box(*np.where(overflowed, (guaranteed.low, guaranteed.high), (seen.low, seen.high))),
        overflowed=tuple(np.flatnonzero(overflowed).tolist()),
        extremes=tuple(extremes),
        guaranteed=guaranteed,
        uses_certificate=guaranteed != plain,
        safe_outputs=safe_outputs,
        require=require,
        notes=(*basis.notes, *saturation_notes(model, box)),
    )


def _covering(basis: Basis, starts: Box, effort: Effort, progress: Progress) -> ModelResult:
    """A result whose state box holds the initial states."""
    from ..verdict import prove

    known = basis.result
    if known is not None and known.state_box.contains(starts):
        return known
    return prove(
        basis.model, basis.input_range, effort=effort, state_cover=starts, warm_start=known, progress=progress
    )


def _contracted(checked: ModelResult, constants: Constants, starts: Box) -> Box:
    """The bound that proved constants give, about the equilibrium for the centre of the range."""
    model, inputs, states = checked.model, checked.input_range, checked.state_box
    rest, _ = respond(model, np.tile(inputs.centre, (min(4 * constants.settling_steps, MAX_HORIZON), 1)))
    return contracted_output_box(model, inputs, states, starts, constants, rest.clip(states.low, states.high))
