"""The checkers of observers: ‖x̂_k − x_k‖₂ ≤ μ_o λ_oᵏ ‖x̂_0 − x_0‖₂ along every trajectory of the model.

Each builds the observer's graph F from the model and the gains, so the model's own trajectory satisfies F by
construction. F then only has to contract on the state box X. The estimate is F followed by the projection
onto X in the norm of the proof, which brings it no further from the true state, as that lies in X.

Without a measurement F is the model. Switching between the two is safe if they contract in one norm. If that
is not shown, each gap must last for a dwell time, the detector's `pause`.
"""

from dataclasses import dataclass
from math import ceil, log
from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import Field

from ..models.box import Array, Box
from ..models.graph import Activation, Affine, Blend, Model, Product, Signal
from ..models.measurement import disturbance_observer, gate_observer, measured, state_observer
from .constants import Cascade, Constants
from .contraction import Contraction
from .elementary import enclose, enclose_slope
from .enclosure import signal_ranges
from .evidence import Evidence, as_array, require
from .interval import Interval
from .lipschitz import signal_gains
from .matrices import norm_upper
from .small_gain import SmallGainEvidence, check_small_gain


class OpenLoopEvidence(Evidence):
    """No correction: the estimate forgets its start as the model does."""

    method: Literal["open-loop"] = "open-loop"


class UncorrectedProof(Evidence):
    """The rest of a small-gain proof for the model itself, in the observer's metric."""

    multipliers: list[float]
    rate: float
    gain: float


class CorrectionEvidence(Evidence):
    """The gain of `state_observer`, and a small-gain proof for its graph."""

    method: Literal["small-gain"] = "small-gain"
    gain: list[list[float]]
    proof: SmallGainEvidence
    uncorrected: UncorrectedProof | None = None


class GateEvidence(Evidence):
    """The gains of `gate_observer`, by signal."""

    method: Literal["published"] = "published"
    gains: dict[Signal, list[list[float]]]


class DisturbanceEvidence(Evidence):
    """The weight of `disturbance_observer`, whose state is the model's and a constant output disturbance."""

    method: Literal["disturbance"] = "disturbance"
    weight: float


ObserverEvidence: TypeAlias = Annotated[
    OpenLoopEvidence | CorrectionEvidence | GateEvidence | DisturbanceEvidence, Field(discriminator="method")
]


@dataclass(frozen=True, eq=False)
class Detector:
    """A checked observer. `graph` has inputs (u, y), and its output is its prediction of y."""

    graph: Model
    box: Box
    mu: float
    rate: float
    metric: Array | None = None
    """The projection onto the box is in the norm ‖metric·x‖₂; without one it is a clip."""
    delayed: bool = False
    """Whether y is the measurement from before u acted, and not the newest."""
    per_output: bool = False
    """Whether each output corrects a state of its own, so that any of them may be missing."""
    pause: int = 0
    """How many samples in a row must go uncorrected, from each missing one on."""


def check_detector(
    evidence: ObserverEvidence, model: Model, state_box: Box, input_range: Box, constants: Constants
) -> Detector:
    """The caller shows that the box is invariant for the model, and that `constants` hold on it."""
    match evidence:
        case OpenLoopEvidence():
            graph = state_observer(model, np.zeros((model.state_size, model.output_size)))
            return Detector(graph, state_box, constants.mu, constants.rate)
        case CorrectionEvidence():
            return _check_correction(evidence, model, state_box, input_range, constants)
        case GateEvidence():
            return _check_gates(evidence, model, state_box, input_range, constants)
        case DisturbanceEvidence():
            return _check_disturbance(evidence.weight, model, state_box, input_range, constants)


def with_free(box: Box, count: int) -> Box:
    """The box with further coordinates that may take any value."""
    return Box(np.append(box.low, [-np.inf] * count), np.append(box.high, [np.inf] * count))


def _check_correction(
    evidence: CorrectionEvidence, model: Model, state_box: Box, input_range: Box, constants: Constants
) -> Detector:
    gain = as_array(evidence.gain, (model.state_size, model.output_size), "observer's gain")
    graph = state_observer(model, gain)
    found = check_small_gain(evidence.proof, graph, state_box, with_free(input_range, model.output_size))
    mu = float((Interval.of(found.upper) / found.lower).high)
    if evidence.uncorrected is None:
        return Detector(graph, state_box, mu, found.rate, found.metric, pause=_dwell_time(mu, constants))
    own = SmallGainEvidence(metric=evidence.proof.metric, **dict(evidence.uncorrected))
    check_small_gain(own, model, state_box, input_range)
    return Detector(graph, state_box, mu, found.rate, found.metric)


def _dwell_time(observer_mu: float, constants: Constants) -> int:
    """A τ with μ_o μ λ^(τ/2) ≤ 1, so that a gap pays for both overshoots and still contracts by √λ."""
    overshoot = log(observer_mu) + log(constants.mu)
    return 1 + ceil(2 * overshoot / -log(max(constants.rate, 0.1)))


def _check_disturbance(
    weight: float, model: Model, state_box: Box, input_range: Box, constants: Constants
) -> Detector:
    """The model contracts in the distance sup_k ‖Δx_k‖/λᵏ, and drives a first-order filter."""
    require(0 < weight <= 1, "the weight of the disturbance estimate is not in (0, 1]")
    seen = measured(model)
    output = seen.require_output()
    ranges = signal_ranges(seen, Interval.of(state_box), Interval.of(input_range))
    coupling = norm_upper(signal_gains(seen, ranges, [output])[output][None, :-1])
    stages = Contraction(constants.rate, 0.0, 1.0, constants.mu), Contraction(1 - weight, weight, 1.0, 1.0)
    cascade = Cascade(stages, np.array([[0.0, 0.0], [coupling, 0.0]]), np.zeros(2))
    rate = cascade.soonest_rate()
    require(cascade.mu(rate) < np.inf, "the output has no finite gain from the state")
    box = with_free(state_box, model.output_size)
    return Detector(disturbance_observer(model, weight), box, cascade.mu(rate), rate, per_output=True)


def _check_gates(
    evidence: GateEvidence, model: Model, state_box: Box, input_range: Box, constants: Constants
) -> Detector:
    require(evidence.gains.keys() <= set(model.update_signals), "a gain is for a signal that the model lacks")
    gains = {
        signal: as_array(gain, (model.nodes[signal].size, model.output_size), "observer's gain")
        for signal, gain in evidence.gains.items()
    }
    graph, uncorrected = (gate_observer(model, {s: k * g for s, g in gains.items()}) for k in (1.0, 0.0))
    require(graph and uncorrected, "the output is not a function of the state alone")
    assert graph and uncorrected
    states, inputs = Interval.of(state_box), Interval.of(with_free(input_range, model.output_size))
    # On the true trajectory the corrections vanish, so its signals keep the model's own ranges.
    true = signal_ranges(uncorrected, states, inputs)
    rate = _max_norm_rate(graph, true, signal_ranges(graph, states, inputs))
    require(rate < 1, f"the bound on one step of the observer is {rate:.6g}, which is not below 1")
    mu = float(Interval.of(float(model.state_size)).sqrt().high)
    pause = 0 if _max_norm_rate(uncorrected, true, true) < 1 else _dwell_time(mu, constants)
    return Detector(graph, state_box, mu, rate, delayed=True, pause=pause)


def _max_norm_rate(graph: Model, true: list[Interval], estimated: list[Interval]) -> float:
    """‖Δx⁺‖∞/‖Δx‖∞ between two evaluations, whose signals lie in `true` and in `estimated`.

    Each difference is held as direct·Δx + r with |r| ≤ rest·‖Δx‖∞, so that U − LC is formed before its norm.
    """
    size = graph.state_size
    direct = {signal: Interval.of(np.zeros((node.size, size))) for signal, node in enumerate(graph.nodes)}
    rest = {signal: Interval.of(np.zeros(node.size)) for signal, node in enumerate(graph.nodes)}
    for block, place in zip(graph.states, graph.state_slices, strict=True):
        direct[block.signal] = Interval.of(np.eye(size)[place])

    def moved(signal: Signal, factor: Interval | Array | float = 1.0) -> Interval:
        bound = Interval.of(direct[signal].magnitude).sum() + rest[signal]
        return bound * Interval.of(factor).magnitude

    for signal in graph.update_signals:
        match node := graph.nodes[signal]:
            case Affine():
                for source, weight in zip(node.sources, node.weights, strict=True):
                    direct[signal] = direct[signal] + weight @ direct[source]
                    rest[signal] = rest[signal] + rest[source] @ np.abs(weight.T)
            case Activation():
                between = true[node.source].hull(estimated[node.source])
                rest[signal] = moved(node.source, enclose_slope(node.function, between))
            case Product():
                # ab − âb̂ = a Δb + b̂ Δa, and likewise with the factors swapped.
                first, second = (
                    (moved(b, true[a]) + moved(a, estimated[b])).high
                    for a, b in ((node.left, node.right), (node.right, node.left))
                )
                rest[signal] = Interval.of(np.minimum(first, second))
            case Blend():
                # z Δp + (1 − z) Δq + (p̂ − q̂) Δz is linear in the true z, so the worst case is at an end.
                gate = enclose(node.function, true[node.gate])
                least, most = (
                    moved(node.kept, end) + moved(node.fresh, 1.0 - Interval.of(end))
                    for end in (gate.low, gate.high)
                )
                slope = enclose_slope(node.function, true[node.gate].hull(estimated[node.gate]))
                rest[signal] = least.hull(most) + moved(
                    node.gate, slope * (estimated[node.kept] - estimated[node.fresh])
                )
            case _:
                pass
    return float(np.max([moved(block.next).high.max() for block in graph.states]))
