"""Activations as users name them, each written in the graph's own functions."""

from collections.abc import Callable
from math import inf
from typing import TypeAlias

import numpy as np

from .builder import GraphBuilder
from .functions import ELU, RELU, SIGMOID, SOFTSIGN, TANH, Function, clip
from .graph import Signal

Nonlinearity: TypeAlias = Callable[[GraphBuilder, Signal], Signal]


def plain(function: Function) -> Nonlinearity:
    return lambda graph, signal: graph.activation(function, signal)


sigmoid = plain(SIGMOID)
tanh = plain(TANH)
relu = plain(RELU)
softsign = plain(SOFTSIGN)


def identity(graph: GraphBuilder, signal: Signal) -> Signal:
    return signal


def silu(graph: GraphBuilder, signal: Signal) -> Signal:
    return graph.product(signal, sigmoid(graph, signal))


def hard_sigmoid(slope: float, offset: float = 0.5) -> Nonlinearity:
    return lambda graph, signal: graph.activation(clip(0, 1), graph.scale(signal, slope, offset))


def scaled_tanh(outer: float, inner: float) -> Nonlinearity:
    return lambda graph, signal: graph.scale(tanh(graph, graph.scale(signal, inner)), outer)


def leaky_relu(slope: float) -> Nonlinearity:
    def apply(graph: GraphBuilder, signal: Signal) -> Signal:
        eye = np.eye(graph.size(signal))
        return graph.affine((slope * eye, signal), ((1 - slope) * eye, relu(graph, signal)), trainable=False)

    return apply


def elu(alpha: float = 1.0) -> Nonlinearity:
    def apply(graph: GraphBuilder, signal: Signal) -> Signal:
        negative = graph.activation(ELU, graph.activation(clip(-inf, 0), signal))
        return graph.add(relu(graph, signal), graph.scale(negative, alpha))

    return plain(ELU) if alpha == 1 else apply


def clipped(nonlinearity: Nonlinearity, limit: float) -> Nonlinearity:
    """The nonlinearity of an argument held to [-limit, limit]."""
    return lambda graph, signal: nonlinearity(graph, graph.activation(clip(-limit, limit), signal))
