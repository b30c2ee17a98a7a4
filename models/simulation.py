"""Simulation of a model graph, its Jacobians, and gradients through a rollout.

All arrays are float64, and leading batch axes are optional and broadcast. The work is done by `kernel`,
which is imported on first use because Numba is slow to load.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .box import Array
from .graph import Model
from .weights import weight_vector


class Trajectory(NamedTuple):
    states: Array
    """x_0 … x_T, with shape (..., T + 1, n)."""
    outputs: Array
    """y_0 … y_{T−1}, with shape (..., T, p)."""


class Linearisation(NamedTuple):
    """f and g at a point, with a = ∂f/∂x, b = ∂f/∂u, c = ∂g/∂x and d = ∂g/∂u."""

    next_state: Array
    output: Array
    a: Array
    b: Array
    c: Array
    d: Array


class Gradient(NamedTuple):
    initial: Array
    inputs: Array
    weights: Array | None
    """Summed over the batch, in the order of `weight_vector`."""


def step(model: Model, states: ArrayLike, inputs: ArrayLike) -> tuple[Array, Array]:
    """(f(x, u), g(x, u))."""
    from .kernel.batches import Run

    run = Run(model, np.atleast_1d(inputs)[..., None, :], states, history=False)
    return run.final_state, run.outputs[..., 0, :]


def signal_values(model: Model, states: ArrayLike, inputs: ArrayLike) -> list[Array]:
    """The value of every node."""
    from .kernel.batches import Run

    run = Run(model, np.atleast_1d(inputs)[..., None, :], states, history=False, purpose="signals")
    return np.split(run.outputs[..., 0, :], np.cumsum([node.size for node in model.nodes[:-1]]), axis=-1)


def rollout(model: Model, inputs: ArrayLike, initial: ArrayLike | None = None) -> Trajectory:
    """The response to inputs of shape (..., T, m), from `initial` or the model's own initial state."""
    from .kernel.batches import Run

    run = Run(model, inputs, initial)
    return Trajectory(run.states, run.outputs)


def respond(model: Model, inputs: ArrayLike, initial: ArrayLike | None = None) -> tuple[Array, Array]:
    """The final state and the outputs of a `rollout`, without the time and memory that its states take."""
    from .kernel.batches import Run

    run = Run(model, inputs, initial, history=False)
    return run.final_state, run.outputs


def linearise(model: Model, states: ArrayLike, inputs: ArrayLike) -> Linearisation:
    """The step and its Jacobians. At a kink, the slope of a clip is zero."""
    from .kernel.batches import jacobians

    values, slopes = jacobians(model, states, inputs)
    n = model.state_size
    top, bottom = slopes[..., :n, :], slopes[..., n:, :]
    return Linearisation(
        values[..., :n], values[..., n:], top[..., :n], top[..., n:], bottom[..., :n], bottom[..., n:]
    )


def rollout_gradient(
    model: Model,
    inputs: ArrayLike,
    initial: ArrayLike | None = None,
    *,
    state_cotangent: ArrayLike | None = None,
    output_cotangent: ArrayLike | None = None,
    weights: bool = False,
) -> Gradient:
    """The gradient of Σ state_cotangent ∘ states + Σ output_cotangent ∘ outputs over a `rollout`."""
    from .kernel.batches import Run

    run = Run(model, inputs, initial, weights=weight_vector(model) if weights else None)
    return Gradient(*run.gradient(state_cotangent, output_cotangent))
