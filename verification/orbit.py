"""Counterexamples to exponential δISS, and the floor that a periodic orbit puts under every rate.

An orbit is given by approximate states, one row for each phase of the input: states[k] is the state at which
inputs[k] is applied. The checker encloses the true orbit next to it.
"""

from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import Field

from ..models.box import Array, Box
from ..models.graph import Activation, Affine, Blend, Model, operands
from .elementary import enclose_slope
from .enclosure import enclose_jacobian, enclose_step, signal_ranges
from .evidence import Evidence, Rejected, as_array, require
from .interval import Interval
from .krawczyk import enclose_zero
from .persistence import PersistentDifference, check_persistence
from .spectrum import ordered_product, root_lower, spectral_radius_lower
from .stages import cascade, state_indices

MAX_UNKNOWNS = 4096
"""The period times the number of states."""


class Orbit(Evidence):
    """One periodic orbit. It is a counterexample if its spectral radius is above 1."""

    method: Literal["orbit"] = "orbit"
    inputs: list[list[float]]
    states: list[list[float]]


class OrbitPair(Evidence):
    """Two periodic orbits under one input, which never merge."""

    method: Literal["two-orbits"] = "two-orbits"
    inputs: list[list[float]]
    states: list[list[float]]
    other_states: list[list[float]]


Counterexample: TypeAlias = Annotated[Orbit | OrbitPair | PersistentDifference, Field(discriminator="method")]


def check_counterexample(evidence: Counterexample, model: Model, state_box: Box, input_range: Box) -> float:
    """Raise `Rejected` unless no λ < 1 holds on the box. Returns the floor under λ, which is at least 1."""
    if isinstance(evidence, PersistentDifference):
        return check_persistence(evidence, model, state_box, input_range)
    if isinstance(evidence, Orbit):
        floor = check_rate_floor(evidence, model, state_box, input_range)
        require(floor > 1, f"the orbit is not shown to be unstable: its rate is only at least {floor:.6g}")
        return floor
    inputs = _input_cycle(evidence.inputs, model, input_range)
    first, second = (
        _enclose_orbit(model, inputs, states, state_box)
        for states in (evidence.states, evidence.other_states)
    )
    apart = (first.high < second.low) | (second.high < first.low)
    require(apart.any(), "the two orbits are not shown to be distinct")
    return 1.0


def check_rate_floor(evidence: Orbit, model: Model, state_box: Box, input_range: Box) -> float:
    """A number that no valid λ is below: the orbit's spectral radius for each step, rounded down."""
    inputs = _input_cycle(evidence.inputs, model, input_range)
    orbit = _enclose_orbit(model, inputs, evidence.states, state_box)
    require(_is_smooth(model, orbit, inputs), "the orbit touches a kink, where the model has no derivative")
    jacobians = enclose_jacobian(model, orbit, inputs)
    # No stage drives an earlier one, so the Jacobians are block triangular: each block's eigenvalues count.
    stages = (np.array(state_indices(model, blocks)) for blocks in cascade(model))
    radii = (spectral_radius_lower(ordered_product(jacobians[:, own[:, None], own])) for own in stages)
    return root_lower(max(radii), inputs.shape[0])


def _input_cycle(values: list[list[float]], model: Model, input_range: Box) -> Interval:
    period = len(values)
    require(0 < period * model.state_size <= MAX_UNKNOWNS, f"an orbit of period {period} cannot be checked")
    inputs = as_array(values, (period, model.input_size), "orbit's input")
    require(input_range.contains(inputs), "the orbit's input leaves the input range")
    return Interval.of(inputs)


def _enclose_orbit(model: Model, inputs: Interval, states: list[list[float]], state_box: Box) -> Interval:
    """Boxes, inside the state box, that hold a solution of f(x_k, u_k) = x_{k+1} with x_p = x_0."""
    period, size = inputs.shape[0], model.state_size
    centre = as_array(states, (period, size), "orbit")
    shift = np.roll(np.eye(period * size), size, axis=1)

    def around(change: Interval) -> Interval:
        return _reshaped(change, centre.shape) + centre

    def slopes(change: Interval) -> Interval:
        jacobians = enclose_jacobian(model, around(change), inputs)[..., :size]
        return Interval(_block_diagonal(jacobians.low), _block_diagonal(jacobians.high)) - shift

    residual = enclose_step(model, Interval.of(centre), inputs) - np.roll(centre, -1, axis=0)
    change = enclose_zero(_reshaped(residual, (period * size,)), slopes)
    if change is None:
        raise Rejected("this model is not shown to have a periodic orbit at the given states")
    orbit = around(change)
    # In the interior, every direction of departure from the orbit is a pair of states of the box.
    inside = (state_box.low < orbit.low) & (orbit.high < state_box.high)
    require(inside.all(), "the orbit does not lie inside the state box")
    return orbit


def _is_smooth(model: Model, states: Interval, inputs: Interval) -> bool:
    """Whether every clip whose argument moves with the state stays on one of its pieces."""
    ranges = signal_ranges(model, states, inputs, update_only=True)
    moves = {0: np.zeros(model.input_size, bool)}
    for signal in model.update_signals:
        node = model.nodes[signal]
        if isinstance(node, Affine):
            moves[signal] = np.zeros(node.size, bool)
            for source, weight in zip(node.sources, node.weights, strict=True):
                moves[signal] |= weight[:, moves[source]].any(axis=1)
        elif operands(node):
            moves[signal] = np.any([moves[source] for source in operands(node)], axis=0)
        elif signal:
            moves[signal] = np.ones(node.size, bool)
        if isinstance(node, Activation | Blend) and node.function.kind == "clip":
            argument = operands(node)[0]
            slope = enclose_slope(node.function, ranges[argument])
            if np.any((slope.low != slope.high) & moves[argument]):
                return False
    return True


def _reshaped(interval: Interval, shape: tuple[int, ...]) -> Interval:
    return Interval(interval.low.reshape(shape), interval.high.reshape(shape))


def _block_diagonal(blocks: Array) -> Array:
    count, size, _ = blocks.shape
    matrix = np.zeros((count, size, count, size))
    matrix[np.arange(count), :, np.arange(count), :] = blocks
    return matrix.reshape(count * size, count * size)
