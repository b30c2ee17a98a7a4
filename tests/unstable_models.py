"""Seeded models that are not δISS, each built so that random simulation is likely to miss it.

The unstable units sit among stable ones, of which one is slow enough to hide them from a gradient.
"""

import numpy as np

from rnncert.models import GraphBuilder, cells, nonlinearities


def hidden_in_elman(rng, input_weight, state_weight, bias, units=8, activation=nonlinearities.tanh):
    """An Elman layer that holds the given units, in a random order, beside stable ones that they drive."""
    core, inputs = np.shape(input_weight)
    weight, offset = rng.normal(size=(units, inputs)), 0.2 * rng.normal(size=units)
    recurrent = 0.3 * rng.normal(size=(units, units)) / np.sqrt(units)
    recurrent[:core] = recurrent[-1] = 0
    recurrent[-1, -1], weight[-1], offset[-1] = 0.95, 0.01, 0
    weight[:core], recurrent[:core, :core], offset[:core] = input_weight, state_weight, bias
    order, graph = rng.permutation(units), GraphBuilder(inputs)
    gate = cells.Gate(weight[order], recurrent[np.ix_(order, order)], offset[order])
    return graph.build(cells.elman(graph, graph.input, gate, activation=activation).after)


def rotation(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def window(rng, units=8, inputs=1, steepness=2000.0):
    """Bistable only on a thin strip of the inputs."""
    normal = steepness * rng.normal(size=(1, inputs))
    return hidden_in_elman(rng, normal, [[1.03]], -normal @ rng.uniform(-0.9, 0.9, inputs), units)


def strip(rng, units=8):
    return window(rng, units, inputs=3, steepness=300.0)


def spot(rng, units=8):
    """Bistable only where two thin strips cross."""
    normals = 200 * rotation(rng.uniform(0, 3))
    return hidden_in_elman(rng, normals, [[0, 1.05], [1.05, 0]], -normals @ rng.uniform(-0.9, 0.9, 2), units)


def indirect_window(rng, units=8):
    """The steep unit sees the input only through a slow state."""
    level = rng.uniform(-0.5, 0.5)
    return hidden_in_elman(rng, [[0.3], [0]], [[0.8, 0], [300, 1.05]], [0, -300 * level], units)


def narrow_oscillation(rng, units=8):
    """A limit cycle in a thin window."""
    weight = 100 * rng.normal(size=(2, 1))
    return hidden_in_elman(
        rng, weight, 1.04 * rotation(rng.uniform(0.1, 3)), -weight[:, 0] * rng.uniform(-0.9, 0.9), units
    )


def ring(rng, units=8, period=3):
    """Each unit of a ring passes a signal on only at its own input level, so one cycle closes the loop."""
    levels = rng.permutation(np.linspace(-0.9, 0.9, period))
    return hidden_in_elman(
        rng,
        np.full((period, 1), 20.0),
        1.3 * np.roll(np.eye(period), 1, axis=0),
        -20 * levels,
        max(units, period + 2),
    )


def ring_of_five(rng, units=8):
    return ring(rng, units, 5)


def ring_of_seven(rng, units=8):
    return ring(rng, units, 7)


def corner_ring(rng, units=8):
    """A ring whose units open only at the four corners of two inputs."""
    corners = 6.0 * rng.permutation([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    return hidden_in_elman(rng, corners, 1.3 * np.roll(np.eye(4), 1, axis=0), np.full(4, -12.0), units)


def hidden_cycle(rng, units=8):
    """One equilibrium, which is stable, and around it a limit cycle that a weak input barely moves."""
    graph = GraphBuilder(1)
    state = graph.state("cycle", "x", 2)
    squares = graph.affine((3 * np.ones((2, 2)), graph.product(state, state)), bias=[-0.5, -0.5])
    gain = graph.scale(nonlinearities.sigmoid(graph, squares), 2.0)
    turned = graph.product(gain, graph.affine((rotation(rng.uniform(0.3, 1.2)), state)))
    graph.update(
        state, nonlinearities.tanh(graph, graph.affine((np.eye(2), turned), ([[0.005], [0]], graph.input)))
    )
    return graph.build(state)


def gated_window(rng, units=8):
    """A GRU whose reset gate opens only while a lower layer sees the input in a window."""
    graph, start = GraphBuilder(1), rng.uniform(-0.9, 0.8)
    edges = cells.Gate([[500.0], [500.0]], np.zeros((2, 2)), [-500 * start, -500 * (start + 0.02)])
    lower = cells.elman(graph, graph.input, edges, name="edges")
    update, reset = cells.Gate([[0, 0]], [[0]], [1.0]), cells.Gate([[8, -8]], [[0]], [-12.0])
    upper = cells.gru(
        graph, lower.after, update, reset, cells.Gate([[0, 0]], [[1.1]], [0.0]), reset_after=True
    )
    return graph.build(upper.after)


def lstm_latch(rng, units=8):
    """One cell of an ordinary LSTM holds itself open, from states that its own start never leads to."""
    gates = [
        [
            0.7 * rng.normal(size=(units, 1)),
            0.2 * rng.normal(size=(units, units)) / np.sqrt(units),
            np.zeros(units),
        ]
        for _ in range(4)
    ]
    for (weight, recurrent, bias), own, offset in zip(gates, (0, 8, 6, 0), (0, -3, -3, 3), strict=True):
        weight[0], recurrent[0], bias[0] = 0.05 * weight[0], own * np.eye(units)[0], offset
    graph = GraphBuilder(1)
    return graph.build(cells.lstm(graph, graph.input, *(cells.Gate(*gate) for gate in gates)).after)


def clipped_window(rng, units=8):
    """A thin window between the kinks of a hard tanh, where no gradient helps."""
    level = rng.uniform(-0.9, 0.9)
    hard = nonlinearities.clipped(nonlinearities.identity, 1.0)
    return hidden_in_elman(rng, [[500.0]], [[1.02]], [-500 * level], units, activation=hard)


def relu_growth(rng, units=8):
    """Two ReLU units that excite each other without bound once they are large enough."""
    return hidden_in_elman(
        rng, [[0.3], [0.1]], [[0.3, 0.9], [0.8, 0.2]], [-1.0, -0.5], units, nonlinearities.relu
    )


KINDS = [
    window, strip, spot, indirect_window, narrow_oscillation, ring, ring_of_five, ring_of_seven, corner_ring,
    hidden_cycle, gated_window, lstm_latch, clipped_window, relu_growth,
]  # fmt: skip
