"""Enclosures of every signal of a model, and of its Jacobian, over boxes of states and inputs."""

from typing import Any

import numpy as np

from ..models.graph import Activation, Affine, Blend, Model, Node, Product, Signal
from .arithmetic import RIGOROUS, Arithmetic
from .elementary import enclose, enclose_slope
from .interval import Interval


def signal_ranges(
    model: Model, states: Any, inputs: Any, arithmetic: Arithmetic = RIGOROUS, *, update_only: bool = False
) -> list[Any]:
    """An interval for each node, for `states` (..., n) and `inputs` (..., m). Skipped nodes get None."""
    ranges: list[Any] = [inputs] + [None] * (len(model.nodes) - 1)
    for block, place in zip(model.states, model.state_slices, strict=True):
        ranges[block.signal] = states[..., place]
    for signal in model.update_signals if update_only else range(len(model.nodes)):
        if ranges[signal] is None:
            ranges[signal] = node_range(model.nodes[signal], ranges, arithmetic)
    return ranges


def node_range(node: Node, ranges: list[Any], arithmetic: Arithmetic = RIGOROUS) -> Any:
    """The range of one operation, from those of its operands."""
    match node:
        case Affine():
            total = arithmetic.interval(node.bias, node.bias)
            for source, weight in zip(node.sources, node.weights, strict=True):
                total = total + ranges[source] @ weight.T
            return total
        case Activation():
            return arithmetic.value(node.function, ranges[node.source])
        case Product():
            return ranges[node.left] * ranges[node.right]
        case Blend():
            return _blend_range(node, ranges, arithmetic)
        case _:
            raise TypeError("A state or the input has no operands.")


def _blend_range(node: Blend, ranges: list[Any], arithmetic: Arithmetic) -> Any:
    """The blend is linear in its gate, so its extremes lie at the gate's ends. It stays between its arms."""
    gate, kept, fresh = (
        arithmetic.value(node.function, ranges[node.gate]),
        ranges[node.kept],
        ranges[node.fresh],
    )
    least, most = (arithmetic.interval(end, end) for end in (gate.low, gate.high))
    return (
        (least * kept + (1.0 - least) * fresh).hull(most * kept + (1.0 - most) * fresh).meet(kept.hull(fresh))
    )


def local_slopes(node: Node, ranges: list[Interval]) -> list[tuple[Interval, Signal]]:
    """For an element-wise operation, each operand with the range of the derivative by it."""
    match node:
        case Activation():
            return [(enclose_slope(node.function, ranges[node.source]), node.source)]
        case Product():
            return [(ranges[node.right], node.left), (ranges[node.left], node.right)]
        case Blend():
            gate, slope = (bound(node.function, ranges[node.gate]) for bound in (enclose, enclose_slope))
            swing = slope * (ranges[node.kept] - ranges[node.fresh])
            return [(gate, node.kept), (1.0 - gate, node.fresh), (swing, node.gate)]
        case _:
            raise TypeError("The operation is not element-wise.")


def enclose_step(model: Model, states: Interval, inputs: Interval) -> Interval:
    """f(states, inputs)."""
    ranges = signal_ranges(model, states, inputs, update_only=True)
    batch = np.broadcast_shapes(states.shape[:-1], inputs.shape[:-1])
    return _next_state(model, ranges, batch)


def enclose_jacobian(model: Model, states: Interval, inputs: Interval) -> Interval:
    """[∂f/∂x, ∂f/∂u], of shape (..., n, n + m). At a kink it holds both one-sided derivatives."""
    ranges = signal_ranges(model, states, inputs, update_only=True)
    width = model.state_size + model.input_size
    identity = Interval.of(np.eye(width))
    # A tangent has one row for each variable and one column for each element of its signal.
    tangents: dict[Signal, Interval] = {0: identity[:, model.state_size :]}
    for block, place in zip(model.states, model.state_slices, strict=True):
        tangents[block.signal] = identity[:, place]
    for signal in model.update_signals:
        if signal in tangents:
            continue
        if isinstance(node := model.nodes[signal], Affine):
            terms = [tangents[s] @ weight.T for s, weight in zip(node.sources, node.weights, strict=True)]
        else:
            terms = [slope[..., None, :] * tangents[s] for slope, s in local_slopes(node, ranges)]
        tangents[signal] = sum(terms, Interval.of(np.zeros((width, node.size))))
    batch = np.broadcast_shapes(states.shape[:-1], inputs.shape[:-1])
    return _next_state(model, tangents, (*batch, width)).T


def _next_state(model: Model, values: Any, leading: tuple[int, ...]) -> Interval:
    parts = []
    for block in model.states:
        value, shape = values[block.next], (*leading, len(block.initial))
        parts.append(Interval(np.broadcast_to(value.low, shape), np.broadcast_to(value.high, shape)))
    return Interval.concatenate(parts)
