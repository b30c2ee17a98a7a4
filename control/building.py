"""From a model to a controller."""

from typing import Any

from numpy.typing import ArrayLike
from pydantic import ValidationError

from ..certify.cost_weights import WeightLike
from ..certify.results import Effort, ModelResult
from ..certify.reuse import CertificateSource
from ..models.box import Box, RangeLike
from ..models.errors import InputError
from ..models.loading import ModelSource, load
from ..models.options import ReadOptions
from ..models.progress import Progress, silent
from ..verification.detector import DisturbanceEvidence
from .blueprint import Blueprint, OffsetFree
from .controller import Nmpc
from .design import ControllerDesign, input_limits
from .equilibrium import shared_equilibria
from .offset_free import DisturbanceNmpc, IntegralNmpc
from .robust.controller import RobustNmpc
from .signals import resting_input, signal_vector
from .tuning import ObserverMethod, certified, choose_observer, choose_weights

_DISTURBANCE_WEIGHT = 0.1


def nmpc(
    source: ModelSource,
    input_range: RangeLike | None = None,
    *,
    offset_free: OffsetFree | None = None,
    horizon: int = 20,
    q: WeightLike | None = None,
    r: WeightLike | None = None,
    s: WeightLike | None = None,
    m: int | None = None,
    observer: ObserverMethod = "auto",
    observer_weight: float | None = None,
    gain_margin: float = 3.0,
    iterations: int = 50,
    initial_input: ArrayLike | None = None,
    initial_state: ArrayLike | None = None,
    certificate: CertificateSource | None = None,
    effort: Effort = "quick",
    options: ReadOptions | None = None,
    progress: Progress = silent,
) -> Nmpc:
    """An NMPC whose model, observer and weights the certifier accepts. It raises `NotCertified` otherwise.

    Whatever is left out of (q, r, s, m) is chosen so that the design passes. `observer_weight` is the share
    of each output error that the observer removes at once. `gain_margin` is that of the integral action. The
    plant starts at `initial_state`, or at rest under `initial_input`, or else at rest where it is first
    measured.
    """
    if offset_free not in (None, "disturbance", "integral"):
        raise InputError(
            f"offset_free cannot be {offset_free!r}. Choose disturbance or integral, or leave it out."
        )
    if offset_free == "disturbance" and observer != "auto":
        raise InputError("Disturbance estimation has an observer of its own. Leave observer out.")
    if observer_weight is not None and not 0 < observer_weight <= 1:
        raise InputError(f"observer_weight is {observer_weight}. Give a share above 0 and at most 1.")
    model = load(source, options)
    model.require_output()
    result = certified(model, input_range, certificate, effort, progress)
    limits = input_limits(result, input_range)
    start = starting_state(result, limits, initial_input, initial_state)
    progress("Designing the observer", 0.0)
    if offset_free == "disturbance":
        evidence = DisturbanceEvidence(weight=observer_weight or _DISTURBANCE_WEIGHT)
    else:
        evidence = choose_observer(result, observer, observer_weight)
    design = drawn_up(
        result,
        limits,
        (q, r, s, m),
        initial_state=start,
        observer=evidence,
        horizon=horizon,
        iterations=iterations,
        gain_margin=gain_margin if offset_free == "integral" else None,
    )
    return controller_for(design)


def controller_for(design: ControllerDesign) -> Nmpc:
    plan = design.blueprint
    if plan.robust is not None:
        return RobustNmpc(design)
    if plan.gain_margin is not None:
        return IntegralNmpc(design)
    return DisturbanceNmpc(design) if isinstance(plan.observer, DisturbanceEvidence) else Nmpc(design)


def starting_state(
    result: ModelResult, limits: Box, initial_input: ArrayLike | None, initial_state: ArrayLike | None
) -> list[float] | None:
    model = result.model
    if initial_input is not None and initial_state is not None:
        raise InputError("Both initial_input and initial_state are given. Keep one.")
    if initial_input is not None:
        held = resting_input(initial_input, model.input_names, limits)
        initial_state = shared_equilibria(model, limits, result.state_box).at(held).state
    if initial_state is None:
        return None
    return signal_vector(initial_state, model.state_names, "initial state").tolist()


def drawn_up(
    result: ModelResult,
    limits: Box,
    weights: tuple[WeightLike | None, WeightLike | None, WeightLike | None, int | None],
    **fields: Any,
) -> ControllerDesign:
    """The design with this (q, r, s, m) completed, and these further fields of the blueprint."""
    model = result.model
    cost = choose_weights(result, shared_equilibria(model, limits, result.state_box), *weights)
    try:
        blueprint = Blueprint(
            input_limits=limits.pairs(),
            q=cost.q.tolist(),
            r=cost.r.tolist(),
            s=cost.s.tolist(),
            m=cost.m or 0,
            **fields,
        )
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].replace("Input should", "It should")
        raise InputError(f"{fault['loc'][0]} cannot be {fault['input']!r}. {reason}.") from None
    assert result.certificate is not None
    return ControllerDesign(model, result.certificate, blueprint)
