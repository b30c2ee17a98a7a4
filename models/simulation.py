"""Simulation of a model graph, its Jacobians, and gradients through a rollout.

All arrays are float64, and leading batch axes are optional and broadcast.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .box import Array
from .functions import Function
from .graph import Activation, Affine, Blend, Model, Product
from .weights import weight_positions, weight_vector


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


def _apply(function: Function, a: Array) -> tuple[Array, Array]:
    match function.kind:
        case "sigmoid":
            value = np.exp(np.minimum(a, 0)) / (1 + np.exp(-abs(a)))
            return value, value * (1 - value)
        case "tanh":
            value = np.tanh(a)
            return value, 1 - value**2
        case "softsign":
            return a / (1 + abs(a)), (1 / (1 + abs(a))) ** 2
        case "elu":
            return np.maximum(a, 0) + np.expm1(np.minimum(a, 0)), np.exp(np.minimum(a, 0))
        case "clip":
            return np.clip(a, function.low, function.high), 1.0 * ((function.low < a) & (a < function.high))


def signal_values(model: Model, states: ArrayLike, inputs: ArrayLike) -> list[Array]:
    """The value of every node."""
    states, inputs = np.asarray(states, float), np.asarray(inputs, float)
    batch = np.broadcast_shapes(states.shape[:-1], inputs.shape[:-1])
    given = {0: inputs} | {
        b.signal: states[..., s] for b, s in zip(model.states, model.state_slices, strict=True)
    }
    values: list[Array] = []
    for signal, node in enumerate(model.nodes):
        match node:
            case Affine():
                value = node.bias + sum(
                    values[s] @ w.T for s, w in zip(node.sources, node.weights, strict=True)
                )
            case Activation():
                value = _apply(node.function, values[node.source])[0]
            case Product():
                value = values[node.left] * values[node.right]
            case Blend():
                gate = _apply(node.function, values[node.gate])[0]
                value = gate * values[node.kept] + (1 - gate) * values[node.fresh]
            case _:
                value = given[signal]
        values.append(np.broadcast_to(value, (*batch, node.size)))
    return values


def _results(model: Model, values: list[Array]) -> tuple[Array, Array]:
    output = values[0][..., :0] if model.output is None else values[model.output]
    return np.concatenate([values[block.next] for block in model.states], -1), output.copy()


def _pull_back(model: Model, values: list[Array], state: Array, output: Array) -> list[Array]:
    batch = np.broadcast_shapes(values[0].shape[:-1], state.shape[:-1])
    back = [np.zeros((*batch, node.size)) for node in model.nodes]
    for block, part in zip(model.states, model.state_slices, strict=True):
        back[block.next] += state[..., part]
    if model.output is not None:
        back[model.output] += output
    for signal, node in reversed(list(enumerate(model.nodes))):
        match node:
            case Affine():
                for source, weight in zip(node.sources, node.weights, strict=True):
                    back[source] += back[signal] @ weight
            case Activation():
                back[node.source] += back[signal] * _apply(node.function, values[node.source])[1]
            case Product():
                back[node.left] += back[signal] * values[node.right]
                back[node.right] += back[signal] * values[node.left]
            case Blend():
                gate, slope = _apply(node.function, values[node.gate])
                back[node.gate] += back[signal] * slope * (values[node.kept] - values[node.fresh])
                back[node.kept] += back[signal] * gate
                back[node.fresh] += back[signal] * (1 - gate)
    return back


def step(model: Model, states: ArrayLike, inputs: ArrayLike) -> tuple[Array, Array]:
    """(f(x, u), g(x, u))."""
    return _results(model, signal_values(model, states, inputs))


def rollout(model: Model, inputs: ArrayLike, initial: ArrayLike | None = None) -> Trajectory:
    """The response to inputs of shape (..., T, m), from `initial` or the model's own initial state."""
    inputs = np.asarray(inputs, float)
    initial = np.asarray(model.initial_state if initial is None else initial, float)
    batch, steps = np.broadcast_shapes(initial.shape[:-1], inputs.shape[:-2]), inputs.shape[-2]
    states, outputs = (
        np.empty((*batch, steps + 1, model.state_size)),
        np.empty((*batch, steps, model.output_size)),
    )
    states[..., 0, :] = initial
    for k in range(steps):
        states[..., k + 1, :], outputs[..., k, :] = step(model, states[..., k, :], inputs[..., k, :])
    return Trajectory(states, outputs)


def linearise(model: Model, states: ArrayLike, inputs: ArrayLike) -> Linearisation:
    values, n = signal_values(model, states, inputs), model.state_size
    eye = np.eye(n + model.output_size)
    back = _pull_back(model, [value[..., None, :] for value in values], eye[:, :n], eye[:, n:])
    by_state = np.concatenate([back[block.signal] for block in model.states], -1)
    return Linearisation(
        *_results(model, values),
        by_state[..., :n, :],
        back[0][..., :n, :],
        by_state[..., n:, :],
        back[0][..., n:, :],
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
    """The gradient of Σ state_cotangent ∘ states + Σ output_cotangent ∘ outputs, shaped like a `Trajectory`."""
    inputs = np.asarray(inputs, float)
    states, outputs = rollout(model, inputs, initial)
    on_states = np.broadcast_to(0.0 if state_cotangent is None else state_cotangent, states.shape)
    on_outputs = np.broadcast_to(0.0 if output_cotangent is None else output_cotangent, outputs.shape)
    carried, by_input = on_states[..., -1, :], np.empty((*outputs.shape[:-1], model.input_size))
    by_weight = np.zeros_like(weight_vector(model))
    for k in reversed(range(inputs.shape[-2])):
        values = signal_values(model, states[..., k, :], inputs[..., k, :])
        back = _pull_back(model, values, carried, on_outputs[..., k, :])
        carried = on_states[..., k, :] + np.concatenate([back[block.signal] for block in model.states], -1)
        by_input[..., k, :] = back[0]
        for signal, parts in weight_positions(model).items() if weights else ():
            node = model.nodes[signal]
            assert isinstance(node, Affine)
            rows = back[signal].reshape(-1, node.size)
            by_weight[parts[-1]] += rows.sum(0)
            for source, part in zip(node.sources, parts, strict=False):
                by_weight[part] += (rows.T @ values[source].reshape(len(rows), -1)).ravel()
    return Gradient(carried, by_input, by_weight if weights else None)
