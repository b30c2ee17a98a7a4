"""Seeded random models of every cell type, for tests that cross every method with every cell."""

import numpy as np
from hypothesis import strategies as st

from rnncert.models import Box, GraphBuilder, cells, nonlinearities

PLAIN_KINDS = ["rnn", "gru_before", "gru_after", "lstm", "nnarx"]
KINDS = [*PLAIN_KINDS, "relu", "hard_gru", "peephole_lstm", "projected_lstm", "softsign_elu", "stack"]


def random_model(kind, seed=0, *, units=3, inputs=1, outputs=1, scale=0.5, feedthrough=True):
    """`scale` sizes the recurrent weights: about 0.3 is provable, and 3 is often unstable."""
    rng = np.random.default_rng(seed)
    graph = GraphBuilder(inputs)

    def matrix(rows, columns, size=scale):
        return size * rng.normal(size=(rows, columns)) / np.sqrt(columns)

    def layer(kind, source, name):
        def gates(count, hidden=units):
            width = graph.size(source)
            return [
                cells.Gate(matrix(units, width, 0.7), matrix(units, hidden), 0.3 * rng.normal(size=units))
                for _ in range(count)
            ]

        inner = scale * rng.normal(size=units)
        match kind:
            case "rnn":
                return cells.elman(graph, source, *gates(1), name=name)
            case "relu":
                return cells.elman(graph, source, *gates(1), activation=nonlinearities.relu, name=name)
            case "gru_before":
                return cells.gru(graph, source, *gates(3), reset_after=False, name=name)
            case "gru_after":
                return cells.gru(graph, source, *gates(3), reset_after=True, inner_bias=inner, name=name)
            case "hard_gru":
                hard = nonlinearities.hard_sigmoid(0.2)
                return cells.gru(graph, source, *gates(3), reset_after=True, gate_activation=hard, name=name)
            case "lstm":
                return cells.lstm(graph, source, *gates(4), name=name)
            case "peephole_lstm":
                return cells.lstm(graph, source, *gates(4), peepholes=tuple(matrix(3, units)), name=name)
            case "projected_lstm":
                return cells.lstm(graph, source, *gates(4, 2), projection=matrix(2, units, 1.0), name=name)
            case "softsign_elu":
                functions = {"activation": nonlinearities.softsign, "cell_activation": nonlinearities.elu()}
                return cells.lstm(graph, source, *gates(4), name=name, **functions)
            case "nnarx":
                first = cells.Dense(matrix(units, 2 * outputs + 2 * inputs), 0.3 * rng.normal(size=units))
                last = cells.Dense(matrix(outputs, units, 1.0), 0.1 * rng.normal(size=outputs))
                return cells.nnarx(graph, source, [first, last], output_lags=2, input_lags=2, name=name)
        raise ValueError(kind)

    if kind == "stack":
        lower = layer("gru_after", graph.scale(graph.input, 0.8, 0.1), "lower")
        hidden = layer("lstm", lower.after, "upper")
    else:
        hidden = layer(kind, graph.input, kind)
    read = hidden.after if feedthrough else hidden.before
    if kind == "nnarx":
        return graph.build(read)
    head = cells.Dense(matrix(outputs, graph.size(read), 1.0), 0.1 * rng.normal(size=outputs))
    return graph.build(cells.mlp(graph, read, [head]))


def unit_range(model):
    return Box(-np.ones(model.input_size), np.ones(model.input_size))


def models(kinds=KINDS, scales=(0.1, 0.3, 0.6, 1.0, 2.0), max_units=4):
    """A Hypothesis strategy of random models."""
    return st.builds(
        random_model,
        st.sampled_from(kinds),
        st.integers(0, 2**31),
        units=st.integers(1, max_units),
        inputs=st.integers(1, 2),
        outputs=st.integers(1, 2),
        scale=st.sampled_from(scales),
        feedthrough=st.booleans(),
    )


def within(box, rng, *shape):
    """Points of a box, half of them at corners. Open sides end at ±30."""
    low, high = np.maximum(box.low, -30), np.minimum(box.high, 30)
    share = rng.uniform(size=(*shape, len(box)))
    share = np.where(rng.uniform(size=(*shape, 1)) < 0.5, share.round(), share)
    return np.clip(low + share * (high - low), low, high)
