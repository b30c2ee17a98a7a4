"""From a model, output limits and disturbance bounds to a robust NMPC."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...certify.accuracy import measure_accuracy, read_measurements
from ...certify.cost_weights import WeightLike
from ...certify.results import Effort
from ...certify.reuse import CertificateSource
from ...certify.verdict import input_box
from ...models.box import Array, Box, RangeLike, parse_range
from ...models.data import ColumnNames, DataSource
from ...models.errors import InputError, NotCertified
from ...models.graph import Model
from ...models.loading import ModelSource, load
from ...models.options import ReadOptions
from ...models.progress import Progress, silent
from ...verification.enclosure import enclose_step
from ...verification.interval import Interval
from ...verification.invariant import state_box
from ..blueprint import RobustTerms
from ..building import drawn_up, starting_state
from ..design import ControllerDesign, input_limits
from ..observer_design import correction_observer
from ..signals import bound_vector
from ..tuning import certified, whole_model_proof
from .check import RobustCheck, RobustProblem
from .controller import RobustNmpc

_WEIGHT_SHARE = 0.25
"""The default observer weight, as a share of 1 − λ. The tube grows with the square of 1 + this."""
_RESIDUAL_CLEARANCE = 1.1


def robust_nmpc(source: ModelSource, input_range: RangeLike | None = None, **settings: Any) -> RobustNmpc:
    """The controller of `robust_design`. It raises `NotCertified` unless that is feasible."""
    return RobustNmpc(robust_design(source, input_range, **settings))


def check_robust(source: ModelSource, input_range: RangeLike | None = None, **settings: Any) -> RobustCheck:
    """Whether `robust_design` is feasible, and the largest disturbance that it can take."""
    return RobustProblem(robust_design(source, input_range, **settings)).check()


def robust_design(
    source: ModelSource,
    input_range: RangeLike | None = None,
    *,
    output_limits: RangeLike,
    output_disturbance: ArrayLike | None = None,
    validation: DataSource | None = None,
    inputs: ColumnNames | None = None,
    outputs: ColumnNames | None = None,
    washout: int | None = None,
    state_disturbance: ArrayLike = 0.0,
    initial_input: ArrayLike | None = None,
    initial_state: ArrayLike | None = None,
    initial_error: ArrayLike = 0.0,
    horizon: int = 20,
    q: WeightLike | None = None,
    r: WeightLike | None = None,
    s: WeightLike | None = None,
    m: int | None = None,
    observer_weight: float | None = None,
    iterations: int = 50,
    certificate: CertificateSource | None = None,
    effort: Effort = "quick",
    options: ReadOptions | None = None,
    progress: Progress = silent,
) -> ControllerDesign:
    """Each bound is a half-width, for all signals or for each.

    The output disturbance's is stated, or estimated from the residuals on `validation` data (with the columns
    `inputs` and `outputs`), or the sum of both. The plant starts within `initial_error` of `initial_state`,
    or of rest under `initial_input`. See `nmpc` for the rest.
    """
    model = load(source, options)
    model.require_output()
    limits = parse_range(output_limits, model.output_size, "output limits", finite=False)
    if output_disturbance is None and validation is None:
        raise InputError(
            "A robust NMPC needs a disturbance bound. Give output_disturbance, or validation data."
        )
    if initial_input is None and initial_state is None:
        raise InputError("A robust NMPC is checked from one start. Give initial_input or initial_state.")
    if observer_weight is not None and not 0 <= observer_weight <= 1:
        raise InputError(f"observer_weight is {observer_weight}. Give a share from 0 to 1.")
    noise = bound_vector(
        0.0 if output_disturbance is None else output_disturbance, model.output_names, "output disturbance"
    )
    push = bound_vector(state_disturbance, model.state_names, "state disturbance")
    error = bound_vector(initial_error, model.state_names, "initial error")
    cover = None
    if push.any() and certificate is None:
        stated = input_box(model, input_range)
        cover = _disturbed_box(model, stated, push, state_box(model, stated))
    result, basis = certified(model, input_range, certificate, effort, progress, cover), None
    input_range = input_limits(result, input_range)
    start = np.array(starting_state(result, input_range, initial_input, initial_state))
    starts = (Interval.of(start) + Interval(-error, error)).box()
    if error.any() and certificate is None and not result.state_box.contains(starts):
        cover = _disturbed_box(model, input_range, push, state_box(model, input_range, starts))
        result = certified(model, input_range, None, effort, progress, cover)
    if validation is not None:
        residual, basis = residual_bound(model, result.input_range, validation, inputs, outputs, washout)
        noise = noise + residual

    proof, observer = whole_model_proof(result), None
    if proof is not None:
        weight = _WEIGHT_SHARE * (1 - proof.rate) if observer_weight is None else observer_weight
        observer = correction_observer(model, result.state_box, result.input_range, proof, weight, rounds=0)
    if proof is None or observer is None:
        raise NotCertified(
            "The tube needs a small-gain proof of the whole model, and an output that is read from the "
            "newest state. Use a model from `rnncert train` or `rnncert repair`."
        )
    # The observer's search has rewritten the metric in its last digits, and the tube needs one for both.
    observer = observer.model_copy(
        update={"proof": observer.proof.model_copy(update={"metric": proof.metric})}
    )
    terms = RobustTerms(
        low=_finite_ends(limits.low),
        high=_finite_ends(limits.high),
        output_disturbance=noise.tolist(),
        state_disturbance=push.tolist(),
        initial_error=error.tolist(),
        basis=basis,
        proof=proof,
    )
    fields = {"observer": observer, "horizon": horizon, "iterations": iterations, "robust": terms}
    return drawn_up(result, input_range, (q, r, s, m), initial_state=start.tolist(), **fields)


def _finite_ends(ends: Array) -> list[float | None]:
    return [end if np.isfinite(end) else None for end in ends.tolist()]


def residual_bound(
    model: Model,
    input_range: Box,
    data: DataSource,
    inputs: ColumnNames | None,
    outputs: ColumnNames | None,
    washout: int | None,
) -> tuple[Array, str]:
    """A bound on the model's free-run error in each output, and the sentence that says what it rests on."""
    dataset = read_measurements(data, model, inputs, outputs)
    if not dataset.output_names:
        raise InputError("The validation data has no output columns. Name them with outputs.")
    accuracy = measure_accuracy(model, dataset, input_range, washout)
    errors = np.concatenate(
        [
            (run.outputs - fit)[accuracy.washout :]
            for run, fit in zip(dataset.experiments, accuracy.predictions, strict=True)
        ]
    )
    basis = (
        f"it holds {_RESIDUAL_CLEARANCE:g} times the largest free-run residual of {len(errors):,} "
        "validation samples, and other inputs may give larger ones"
    )
    return _RESIDUAL_CLEARANCE * abs(errors).max(axis=0), basis


def _disturbed_box(model: Model, input_range: Box, push: Array, least: Box) -> Box:
    """A box that the state disturbance cannot leave, if growing `least` finds one."""
    if not push.any():
        return least
    box, inputs, room = Interval.of(least), Interval.of(input_range), Interval(-push, push)
    for _ in range(2000):
        image = enclose_step(model, box, inputs)
        if box.contains(image + room * 1.5):
            break
        box = box.hull(image + room * 2.0)
    return box.box()
