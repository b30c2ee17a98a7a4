"""A box that the outputs never leave."""

from dataclasses import replace

import numpy as np

from ..models.box import Array, Box
from ..models.graph import Model, State, StateBlock
from .constants import Constants
from .enclosure import enclose_jacobian, enclose_step, signal_ranges
from .evidence import require
from .interval import Interval
from .invariant import require_invariant


def output_box(model: Model, input_range: Box, state_box: Box, initial_states: Box) -> Box:
    """The outputs over an invariant box that holds the initial states."""
    require_invariant(model, state_box, input_range)
    require(state_box.contains(initial_states), "the state box does not hold the initial states")
    return _outputs(model, Interval.of(state_box), Interval.of(input_range)).box()


def contracted_output_box(
    model: Model, input_range: Box, state_box: Box, initial_states: Box, constants: Constants, rest: Array
) -> Box:
    """`output_box`, cut down by constants that are proved on `state_box`.

    `rest` is any point x̄, best the equilibrium for the centre ū of the range. Under ū the trajectory from x̄
    moves at most μλᵏ‖f(x̄, ū) − x̄‖ in step k. So every trajectory stays within

        R = μ‖x₀ − x̄‖ + γ‖u − ū‖ + μ‖f(x̄, ū) − x̄‖/(1 − λ)

    of x̄, and by the mean value theorem |y − g(x̄, ū)| ≤ ‖∂g/∂x‖ R + |∂g/∂u| |u − ū|.
    """
    outer = Interval.of(output_box(model, input_range, state_box, initial_states))
    require(state_box.contains(rest) and np.isfinite(rest).all(), "the point of rest is not in the state box")
    point, centre, inputs = Interval.of(rest), Interval.of(input_range.centre), Interval.of(input_range)
    drift = _norm(enclose_step(model, point, centre) - point) / (1.0 - Interval.of(constants.rate))
    start = _norm(Interval.of(initial_states) - point)
    radius = ((start + drift) * constants.mu + _norm(inputs - centre) * constants.gain).high
    ball = Interval(-radius, radius)
    states = (point + ball).meet(state_box)
    slopes, n = output_jacobian(model, states, inputs), model.state_size
    swing = _norm(slopes[:, :n]) * ball + slopes[:, n:] @ (inputs - centre)
    return outer.meet(_outputs(model, point, centre) + swing).meet(_outputs(model, states, inputs)).box()


def _outputs(model: Model, states: Interval, inputs: Interval) -> Interval:
    return signal_ranges(model, states, inputs)[model.require_output()]


def _norm(vectors: Interval) -> Interval:
    """An interval whose upper end bounds the 2-norm along the last axis."""
    size = Interval.of(vectors.magnitude)
    return (size * size).sum().sqrt()


def output_jacobian(model: Model, states: Interval, inputs: Interval) -> Interval:
    """[∂g/∂x, ∂g/∂u], as rows of the Jacobian of a model that stores its output in one more state."""
    n, size = model.state_size, model.output_size
    store = StateBlock("output", "y", len(model.nodes), model.require_output(), np.zeros(size))
    extended = replace(model, nodes=(*model.nodes, State(size)), states=(*model.states, store))
    rows = enclose_jacobian(extended, Interval.concatenate([states, store.initial]), inputs)[n:]
    return Interval.concatenate([rows[:, :n], rows[:, n + size :]])
