"""Seeded graphs that no cell would build: any operation on any signals, and any signal as a next state."""

import numpy as np
from hypothesis import strategies as st

from rnncert.models import GraphBuilder
from rnncert.models.functions import ELU, RELU, SIGMOID, SOFTSIGN, TANH, clip

GATES = [SIGMOID, clip(0, 1), clip(0.2, 0.7)]
FUNCTIONS = [*GATES, TANH, TANH, SOFTSIGN, ELU, RELU, clip(-0.5, 0.3)]


def odd_graph(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(1, 3))
    graph = GraphBuilder(size)
    states = [
        graph.state(f"layer{i}", "x", size, rng.choice([0.0, 0.3], size)) for i in range(rng.integers(1, 4))
    ]
    signals = [graph.input, *states]

    def pick(options=signals):
        return options[rng.integers(len(options))]

    def weight():
        dense, positive = 0.5 * rng.normal(size=(size, size)), np.diag(rng.uniform(0, 0.9, size))
        return pick([dense, dense, positive, positive, -positive, np.eye(size), 0 * dense])

    def operation(first):
        match rng.integers(6):
            case 0 | 1:
                terms = [(weight(), signal) for signal in (first, pick(), pick())[: rng.integers(4)]]
                return graph.affine(*terms, bias=0.3 * rng.normal(size=size))
            case 2 | 3:
                return graph.activation(pick(FUNCTIONS), graph.affine((weight(), first), (weight(), pick())))
            case 4:
                return graph.product(first, pick())
        return graph.blend(graph.activation(pick(GATES), pick()), *rng.permutation([first, pick()]).tolist())

    for _ in range(rng.integers(1, 7)):
        signals.append(operation(pick()))
    for state in states:
        graph.update(state, pick() if rng.uniform() < 0.3 else operation(pick([state, signals[-1]])))
        signals.append(graph.states[state].next)
    return graph.build(signals[-1])


def odd_graphs():
    return st.builds(odd_graph, st.integers(0, 2**31))
