"""The checker of a switch from one proved model to another.

A sequence of δISS models need not be δISS. Each has a distance d with ‖Δx‖₂ ≤ d ≤ μ‖Δx‖₂ that shrinks by
its λ in every step, and a switch multiplies d by at most a `jump` c. If c·λ^τ ≤ ρ^τ for the τ steps before
each switch, then ‖Δx_k‖₂ ≤ μ₀ ρᵏ ‖Δx_0‖₂ under equal inputs, through all of them. A common metric has c = 1.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ..models.box import Array, Box
from ..models.graph import Model
from .checker import Accepted
from .constant_metric import constant_metrics
from .detector import DisturbanceEvidence, ObserverEvidence, OpenLoopEvidence, check_detector
from .evidence import require
from .interval import Interval, up
from .matrices import approximate_inverse, norm_upper, singular_lower


class Distance(NamedTuple):
    """‖metric·Δx‖₂ over the metric's least singular value, or without one sup_k ‖Δx_k‖₂/λᵏ."""

    mu: float
    rate: float
    metric: Array | None = None


@dataclass(frozen=True, eq=False)
class Mode:
    """A proved model with its observer. `observer` is None if the estimate is just a run of the model."""

    state_box: Box
    model: Distance
    observer: Distance | None


def check_mode(model: Model, accepted: Accepted, observer: ObserverEvidence) -> Mode:
    constants = accepted.constants
    require(constants and accepted.certificate.model_hash == model.digest, "the model is not proved")
    assert constants is not None
    own = Distance(constants.mu, constants.rate)
    if metrics := constant_metrics(model, accepted.proofs[0]):
        factor, rate = metrics[0]
        own = Distance(float((Interval.of(norm_upper(factor)) / singular_lower(factor)).high), rate, factor)
    found = check_detector(observer, model, accepted.state_box, accepted.input_range, constants)
    uncorrected = isinstance(observer, OpenLoopEvidence | DisturbanceEvidence)
    return Mode(
        accepted.state_box, own, None if uncorrected else Distance(found.mu, found.rate, found.metric)
    )


def check_switch(old: Mode, new: Mode, dwell: int, rate: float, estimate: Array) -> float:
    """Raise `Rejected` unless `new` may follow `dwell` steps of `old`, for ρ = `rate`. Returns the jump."""
    require(0 < rate < 1 and dwell >= 0, "the rate is not between 0 and 1, or the dwell time is negative")
    require(len(new.state_box) == len(old.state_box), "the new model has another number of states")
    require(new.state_box.contains(estimate), "the estimate lies outside the new model's state box")
    require(new.state_box.contains(old.state_box), "the new model's state box does not hold the old one")
    pairs = {"model": (old.model, new.model)}
    if old.observer or new.observer:
        pairs["observer"] = old.observer or old.model, new.observer or new.model
    jumps = []
    for name, (before, after) in pairs.items():
        slowest = max(before.rate, after.rate)
        require(slowest <= rate, f"the {name}'s rate {slowest:.6g} is above the limit of {rate:.6g}")
        jumps.append(jump(before, after))
        require(
            up(jumps[-1] * _power(float(up(before.rate / rate)), dwell)) <= 1,
            f"the {name}'s metric grows by {jumps[-1]:.4g}, which {dwell} steps do not make up for",
        )
    return max(jumps)


def jump(old: Distance, new: Distance) -> float:
    """At least d_new/d_old for every pair of states.

    If ‖L R ξ‖ ≥ s‖ξ‖ for the old metric L, then ‖L_new Δx‖ ≤ ‖L_new R‖·‖L Δx‖/s.
    """
    if old.metric is None or new.metric is None:
        return new.mu
    inverse, stretch = approximate_inverse(old.metric)
    growth = Interval.of(norm_upper(Interval.of(new.metric) @ inverse)) / stretch
    return min(new.mu, float((growth * singular_lower(old.metric) / singular_lower(new.metric)).high))


def _power(base: float, exponent: int) -> float:
    """Rounded up."""
    result = 1.0
    for digit in f"{exponent:b}":
        result = float(up(up(result * result) * (base if digit == "1" else 1.0)))
    return result
