"""How far each signal is from its value at the centre of an ellipsoid of states and a box of inputs.

A difference from one fixed point is an exact sum of secant slopes times differences of operands. Secants vary
half as much as derivatives, and following the linear part keeps the ranges near the true ones.
"""

from typing import NamedTuple

import numpy as np

from ..models.box import Array
from ..models.functions import Function
from ..models.graph import Activation, Affine, Blend, Model, Node, Product, Signal
from .channels import Channel, Sum, times
from .elementary import enclose, enclose_slope
from .enclosure import node_range, signal_ranges
from .interval import Interval

_PIECES = 16


class Departures(NamedTuple):
    ranges: list[Interval]
    differences: dict[Signal, Sum | Channel]
    """Each signal less its value at the centre, as `differentials` gives derivatives."""


def departures(model: Model, state: Array, axes: Interval, held: Array, units: Array) -> Departures:
    """For the states state + axes·ξ with ‖ξ‖₂ ≤ 1, and the inputs held + units∘η with |η| ≤ 1."""
    n, m = model.state_size, model.input_size
    centres = signal_ranges(model, Interval.of(state), Interval.of(held), update_only=True)
    ranges = list(centres)
    differences: dict[Signal, Sum | Channel] = {}
    # A difference is linear·(ξ, η) + rest.
    linear: dict[Signal, Interval] = {}
    rest: dict[Signal, Interval] = {}

    def swept(signal: Signal) -> Interval:
        by_state, by_input = linear[signal][:, :n], Interval.of(linear[signal][:, n:].magnitude)
        reach = ((by_state * by_state).sum().sqrt() + by_input.sum()).high
        return centres[signal] + rest[signal] + Interval(-reach, reach)

    variables = {0: Interval.of(np.hstack([np.zeros((m, n)), np.diag(units)]))}
    for block, place in zip(model.states, model.state_slices, strict=True):
        variables[block.signal] = Interval.concatenate([axes[place], np.zeros((len(block.initial), m))])
    for signal, slopes in variables.items():
        linear[signal], rest[signal] = slopes, Interval.of(np.zeros(slopes.shape[0]))
        ranges[signal], differences[signal] = swept(signal), Sum(slopes.shape[0])

    for signal in model.update_signals:
        if signal in variables:
            continue
        node = model.nodes[signal]
        linear[signal], rest[signal] = (
            Interval.of(np.zeros((node.size, n + m))),
            Interval.of(np.zeros(node.size)),
        )
        if isinstance(node, Affine):
            terms = list(zip(node.weights, node.sources, strict=True))
            for weight, source in terms:
                linear[signal] = linear[signal] + weight @ linear[source]
                rest[signal] = rest[signal] + weight @ rest[source]
            differences[signal] = Sum(
                node.size, tuple((weight, differences[source]) for weight, source in terms)
            )
        else:
            factors = _secants(node, ranges, centres)
            for factor, source in factors:
                middle = factor.centre_and_radius()[0]
                linear[signal] = linear[signal] + linear[source] * middle[:, None]
                spread = (factor - middle) * (ranges[source] - centres[source])
                rest[signal] = rest[signal] + rest[source] * middle + spread
            differences[signal] = _difference(node, factors, differences)
        ranges[signal] = swept(signal).meet(node_range(node, ranges))
    return Departures(ranges, differences)


def _secants(node: Node, ranges: list[Interval], centres: list[Interval]) -> list[tuple[Interval, Signal]]:
    """Δnode = Σ factor∘Δoperand. For a product, Δ(ab) = ā Δb + b̄ Δa with the means ā and b̄ of both values."""

    def mean(signal: Signal) -> Interval:
        return (ranges[signal] + centres[signal]) * 0.5

    match node:
        case Activation():
            return [(_mean_slope(node.function, ranges[node.source], centres[node.source]), node.source)]
        case Product():
            return [(mean(node.right), node.left), (mean(node.left), node.right)]
        case Blend():
            gate = (
                enclose(node.function, ranges[node.gate]) + enclose(node.function, centres[node.gate])
            ) * 0.5
            slope = _mean_slope(node.function, ranges[node.gate], centres[node.gate])
            swing = slope * (mean(node.kept) - mean(node.fresh))
            return [(gate, node.kept), (1.0 - gate, node.fresh), (swing, node.gate)]
        case _:
            raise TypeError("Only element-wise operations have secants.")


def _difference(
    node: Node, factors: list[tuple[Interval, Signal]], differences: dict[Signal, Sum | Channel]
) -> Sum | Channel:
    channels = [times(factor, differences[source]) for factor, source in factors]
    if isinstance(node, Blend):
        # The two arms share one unknown: z Δp + (1 − z) Δq = Δp + (1 − z)(Δq − Δp).
        kept = differences[node.kept]
        towards = times(factors[1][0], Sum(node.size, ((1, differences[node.fresh]), (-1, kept))))
        return Sum(node.size, ((1, kept), (1, towards), (1, channels[2])))
    return channels[0] if len(channels) == 1 else Sum(node.size, tuple((1, channel) for channel in channels))


def _mean_slope(function: Function, argument: Interval, centre: Interval) -> Interval:
    """The secant from the centre is the mean of the slopes on equal pieces of the way."""
    ends = np.arange(_PIECES + 1)[:, None] / _PIECES
    pieces = centre + Interval(ends[:-1], ends[1:]) * (argument - centre)
    return enclose_slope(function, pieces).T.sum() / _PIECES
