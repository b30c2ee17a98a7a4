"""Contraction from norms of the weights: the argument behind the published ν, for any graph.

Nothing here knows a cell. Each bound follows a difference through the operations, with slopes and factors at
their worst over the state box and the input range, which are convex.
"""

from typing import Literal

import numpy as np

from ..models.box import Array, Box
from ..models.graph import Activation, Affine, Blend, Model
from .contraction import Contraction
from .elementary import enclose_slope
from .enclosure import local_slopes, signal_ranges
from .evidence import Evidence, Rejected, as_array, require
from .interval import Interval
from .lipschitz import signal_gains
from .matrices import norm_upper


class NormEvidence(Evidence):
    """A norm in which the step contracts, with positive weights w.

    "max": max |Δx_i| / w_i. "blocks": ‖(w_b ‖Δx_b‖₂)‖₂, with one weight for each state block.
    "delay": ‖w∘Δx‖₂, for states that are delay lines around a chain of dense layers.
    """

    method: Literal["norm"] = "norm"
    norm: Literal["max", "blocks", "delay"]
    weights: list[float]


def check_norm(evidence: NormEvidence, model: Model, state_box: Box, input_range: Box) -> Contraction:
    """The contraction in the evidence's norm. The caller shows that the box is invariant."""
    count = len(model.states) if evidence.norm == "blocks" else model.state_size
    weights = as_array(evidence.weights, (count,), "norm's weights")
    require(np.all((weights > 1e-100) & (weights < 1e100)), "the norm's weights are not positive")
    ranges = signal_ranges(model, Interval.of(state_box), Interval.of(input_range), update_only=True)
    bound = {"max": _in_max_norm, "blocks": _in_block_norm, "delay": _in_delay_norm}[evidence.norm]
    found = bound(model, ranges, weights)
    require(found.rate < 1, f"the norm bound on one step is {found.rate:.6g}, which is not below 1")
    require(found.gain < np.inf, "the norm bound gives no finite input gain")
    return found


def entry_bounds(model: Model, ranges: list[Interval], weights: Array) -> Array:
    """Rows a and b with |Δx⁺| ≤ a·s + b·t, entry by entry, whenever |Δx| ≤ weights·s and |Δu| ≤ t."""
    bounds = {0: np.outer([0.0, 1.0], np.ones(model.input_size))}
    for block, place in zip(model.states, model.state_slices, strict=True):
        bounds[block.signal] = np.outer([1.0, 0.0], weights[place])

    def times(factor: Interval, signal: int) -> Interval:
        return Interval.of(factor.magnitude) * bounds[signal]

    for signal in model.update_signals:
        if signal in bounds:
            continue
        match node := model.nodes[signal]:
            case Affine():
                pairs = zip(node.sources, node.weights, strict=True)
                terms = [Interval.of(bounds[source]) @ np.abs(weight.T) for source, weight in pairs]
            case Blend():
                # z·kept + (1 − z)·fresh has one z, and is linear in it: the worst case is at an end.
                (gate, _), _, (swing, _) = local_slopes(node, ranges)
                least, most = (
                    times(end, node.kept) + times(1.0 - end, node.fresh)
                    for end in (Interval.of(gate.low), Interval.of(gate.high))
                )
                terms = [least.hull(most), times(swing, node.gate)]
            case _:
                terms = [times(slope, source) for slope, source in local_slopes(node, ranges)]
        bounds[signal] = sum(terms, Interval.of(np.zeros((2, node.size)))).high
    return np.concatenate([bounds[block.next] for block in model.states], axis=1)


def block_gains(model: Model, ranges: list[Interval]) -> Array:
    """[A, b] with ‖Δx_i⁺‖ ≤ Σ_j A_ij ‖Δx_j‖ + b_i ‖Δu‖ over the state blocks."""
    gains = signal_gains(model, ranges, [block.next for block in model.states])
    return np.array([gains[block.next] for block in model.states])


def _in_max_norm(model: Model, ranges: list[Interval], weights: Array) -> Contraction:
    rate, gain = (Interval.of(entry_bounds(model, ranges, weights)) / weights).high.max(axis=1).tolist()
    lower = 1.0 / (Interval.of(weights) * weights).sum().sqrt()
    return Contraction(rate, gain, float(lower.low), float((1.0 / Interval.of(weights.min())).high))


def _in_block_norm(model: Model, ranges: list[Interval], weights: Array) -> Contraction:
    scaled = Interval.of(block_gains(model, ranges)) * weights[:, None]
    rate, gain = norm_upper(scaled[:, :-1] / weights), norm_upper(scaled[:, -1:])
    return Contraction(rate, gain, float(weights.min()), float(weights.max()))


def _in_delay_norm(model: Model, ranges: list[Interval], weights: Array) -> Contraction:
    """Affine rows of the update count exactly, as S. The rest move by at most K‖Δx‖ + G‖Δu‖ in all.

    Then ‖w∘Δx⁺‖² ≤ ‖w∘SΔx‖² + K²‖Δx‖² under equal inputs.
    """
    size = model.state_size
    direct, rest, curved = _split_differences(model, ranges)
    slopes = Interval.concatenate([direct[block.next] for block in model.states], axis=0) * weights[:, None]
    rows = np.concatenate([curved[block.next] for block in model.states])
    gains = Interval.of(_two_norms(slopes * rows[:, None], size))
    for block, place in zip(model.states, model.state_slices, strict=True):
        gains = gains + rest[block.next] * weights[place].max(where=rows[place], initial=0.0)
    step = Interval.concatenate([slopes[~rows, :size], gains.high[0] * Interval.of(np.eye(size))], axis=0)
    gain = gains[1] + _two_norms(slopes * ~rows[:, None], size)[1]
    return Contraction(
        norm_upper(step / weights), float(gain.high), float(weights.min()), float(weights.max())
    )


def _split_differences(model: Model, ranges: list[Interval]) -> tuple[dict, dict, dict]:
    """Δs = direct·(Δx, Δu) + r for each signal s, with ‖r‖ ≤ rest·(‖Δx‖, ‖Δu‖) and r = 0 outside `curved`."""
    size, identity = model.state_size, np.eye(model.state_size + model.input_size)
    places = {0: slice(size, None)} | dict(
        zip((b.signal for b in model.states), model.state_slices, strict=True)
    )
    direct, rest, curved = {}, {}, {}
    for signal in model.update_signals:
        node = model.nodes[signal]
        direct[signal] = Interval.of(
            identity[places[signal]] if signal in places else np.zeros((node.size, len(identity)))
        )
        rest[signal], curved[signal] = (
            Interval.of(np.zeros(2)),
            np.full(node.size, isinstance(node, Activation)),
        )
        if isinstance(node, Affine):
            for source, weight in zip(node.sources, node.weights, strict=True):
                direct[signal] = direct[signal] + weight @ direct[source]
                if curved[source].any():
                    rest[signal] = rest[signal] + rest[source] * norm_upper(weight * curved[source])
                    curved[signal] |= weight[:, curved[source]].any(axis=1)
        elif isinstance(node, Activation):
            slope = enclose_slope(node.function, ranges[node.source]).magnitude.max()
            rest[signal] = (rest[node.source] + _two_norms(direct[node.source], size)) * slope
        elif signal not in places:
            raise Rejected("the delay norm covers only affine maps and activations")
    return direct, rest, curved


def _two_norms(matrix: Interval, states: int) -> Array:
    """The norms of the columns of the states, and of those of the inputs."""
    return np.array([norm_upper(matrix[:, :states]), norm_upper(matrix[:, states:])])
