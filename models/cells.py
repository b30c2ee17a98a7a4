"""Builders for the standard cells. Each adds one layer to a graph and returns its output signals."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .builder import GraphBuilder
from .graph import Signal
from .nonlinearities import Nonlinearity, sigmoid, tanh


class Gate(NamedTuple):
    """W u + U h + b, with one row for each unit."""

    input_weight: ArrayLike
    state_weight: ArrayLike
    bias: ArrayLike

    @property
    def units(self) -> int:
        return np.size(self.bias)

    def apply(self, graph: GraphBuilder, source: Signal, hidden: Signal) -> Signal:
        return graph.affine((self.input_weight, source), (self.state_weight, hidden), bias=self.bias)


class Dense(NamedTuple):
    """W a + b, with one row for each output."""

    weight: ArrayLike
    bias: ArrayLike | None = None


class Hidden(NamedTuple):
    """A layer's output. The control theory reads it `before` the update; torch, Keras and ONNX `after`."""

    before: Signal
    after: Signal


def mlp(
    graph: GraphBuilder, source: Signal, layers: Sequence[Dense], activation: Nonlinearity = tanh
) -> Signal:
    """Dense layers with an activation between them and none after the last. One layer is a linear head."""
    for index, layer in enumerate(layers):
        source = graph.affine((layer.weight, activation(graph, source) if index else source), bias=layer.bias)
    return source


def elman(
    graph: GraphBuilder,
    source: Signal,
    gate: Gate,
    *,
    activation: Nonlinearity = tanh,
    name: str = "rnn",
    initial: ArrayLike | None = None,
) -> Hidden:
    """h⁺ = activation(W u + U h + b)."""
    hidden = graph.state(name, "h", gate.units, initial)
    after = activation(graph, gate.apply(graph, source, hidden))
    graph.update(hidden, after)
    return Hidden(hidden, after)


def gru(
    graph: GraphBuilder,
    source: Signal,
    update: Gate,
    reset: Gate,
    candidate: Gate,
    *,
    reset_after: bool,
    inner_bias: ArrayLike | None = None,
    gate_activation: Nonlinearity = sigmoid,
    activation: Nonlinearity = tanh,
    name: str = "gru",
    initial: ArrayLike | None = None,
) -> Hidden:
    """h⁺ = z∘h + (1 − z)∘r, with update gate z and reset gate f.

    Reset before (the papers): r = tanh(W u + U (f∘h) + b + inner_bias).
    Reset after (torch, Keras): r = tanh(W u + b + f∘(U h + inner_bias)).
    """
    hidden = graph.state(name, "h", candidate.units, initial)
    reset_gate = gate_activation(graph, reset.apply(graph, source, hidden))
    if reset_after:
        recalled = graph.product(reset_gate, graph.affine((candidate.state_weight, hidden), bias=inner_bias))
        argument = graph.add(graph.affine((candidate.input_weight, source), bias=candidate.bias), recalled)
    else:
        if inner_bias is not None:
            candidate = candidate._replace(bias=np.add(candidate.bias, inner_bias, dtype=np.float64))
        argument = candidate.apply(graph, source, graph.product(reset_gate, hidden))
    fresh = activation(graph, argument)
    after = graph.blend(gate_activation(graph, update.apply(graph, source, hidden)), hidden, fresh)
    graph.update(hidden, after)
    return Hidden(hidden, after)


def lstm(
    graph: GraphBuilder,
    source: Signal,
    input_gate: Gate,
    forget_gate: Gate,
    candidate: Gate,
    output_gate: Gate,
    *,
    peepholes: tuple[ArrayLike, ArrayLike, ArrayLike] | None = None,
    projection: ArrayLike | None = None,
    gate_activation: Nonlinearity = sigmoid,
    activation: Nonlinearity = tanh,
    cell_activation: Nonlinearity = tanh,
    name: str = "lstm",
    initial: ArrayLike | None = None,
    initial_cell: ArrayLike | None = None,
) -> Hidden:
    """c⁺ = f∘c + i∘g and h⁺ = o∘tanh c⁺, with the state in the order (h, c).

    `peepholes` are the vectors through which the input and forget gates see c, and the output gate c⁺.
    """
    hidden = graph.state(name, "h", np.shape(candidate.state_weight)[-1], initial)
    cell = graph.state(name, "c", candidate.units, initial_cell)

    def opening(gate: Gate, position: int, seen: Signal) -> Signal:
        argument = gate.apply(graph, source, hidden)
        if peepholes is not None:
            argument = graph.add(argument, graph.scale(seen, peepholes[position]))
        return gate_activation(graph, argument)

    written = graph.product(
        opening(input_gate, 0, cell), activation(graph, candidate.apply(graph, source, hidden))
    )
    next_cell = graph.add(graph.product(opening(forget_gate, 1, cell), cell), written)
    after = graph.product(opening(output_gate, 2, next_cell), cell_activation(graph, next_cell))
    if projection is not None:
        after = graph.affine((projection, after))
    graph.update(hidden, after)
    graph.update(cell, next_cell)
    return Hidden(hidden, after)


def delay_line(graph: GraphBuilder, name: str, signal_name: str, size: int, length: int) -> list[Signal]:
    """States that each take the value of the one before. The caller updates the first."""
    taps = [graph.state(name, f"{signal_name}{lag}", size) for lag in range(length)]
    for newer, older in pairwise(taps):
        graph.update(older, newer)
    return taps


def nnarx(
    graph: GraphBuilder,
    source: Signal,
    layers: Sequence[Dense],
    *,
    output_lags: int,
    input_lags: int,
    activation: Nonlinearity = tanh,
    name: str = "nnarx",
) -> Hidden:
    """y_{k+1} = mlp(y_k, …, y_{k−output_lags+1}, u_k, …, u_{k−input_lags+1}), newest first.

    The state is the past outputs and then the past inputs. Returns (y_k, y_{k+1}).
    """
    outputs = delay_line(graph, name, "y", np.shape(layers[-1].weight)[0], output_lags)
    inputs = delay_line(graph, name, "u", graph.size(source), input_lags - 1)
    after = mlp(graph, graph.concatenate(*outputs, source, *inputs), layers, activation)
    graph.update(outputs[0], after)
    if inputs:
        graph.update(inputs[0], source)
    return Hidden(outputs[0], after)
