import numpy as np
import pytest
from random_models import random_model

from rnncert.models import GraphBuilder, cells, nonlinearities
from rnncert.models.nonlinearities import sigmoid, tanh
from rnncert.models.recognise import recognise

RNG = np.random.default_rng(0)
GATES = [cells.Gate(RNG.normal(size=(3, 2)), RNG.normal(size=(3, 3)), RNG.normal(size=3)) for _ in range(4)]


def assert_gates(layer, **expected):
    assert set(layer.gates) == set(expected)
    for name, gate in expected.items():
        for found, wanted in zip(layer.gates[name], gate, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-14)


def fused(graph, hidden, gates):
    """One matrix on [u, h] and one sigmoid for all gates, split afterwards."""
    weight = np.block([[gate.input_weight, gate.state_weight] for gate in gates])
    bias = np.concatenate([gate.bias for gate in gates])
    opened = sigmoid(graph, graph.affine((weight, graph.concatenate(graph.input, hidden)), bias=bias))
    return [graph.select(opened, slice(3 * index, 3 * index + 3)) for index in range(len(gates))]


@pytest.mark.parametrize("units", [1, 3])
@pytest.mark.parametrize(
    ("kind", "expected"),
    {
        "rnn": ["elman"],
        "relu": ["elman"],
        "gru_before": ["gru_before"],
        "gru_after": ["gru_after"],
        "lstm": ["lstm"],
        "nnarx": ["nnarx"],
        "stack": ["gru_after", "lstm"],
        "hard_gru": [],
        "peephole_lstm": [],
        "projected_lstm": [],
        "softsign_elu": [],
    }.items(),
)
def test_only_plain_cells_are_named(kind, expected, units):
    assert [layer.kind for layer in recognise(random_model(kind, units=units))] == expected


def test_a_stack_is_wired_through_the_lower_output_and_keeps_its_scaler():
    model = random_model("stack")
    lower, upper = recognise(model)
    assert upper.inputs == (lower.after,)
    assert model.nodes[lower.inputs[0]].bias == [0.1]
    assert [block.name for block in upper.blocks] == ["h", "c"]


def test_gru_weights_come_back():
    graph = GraphBuilder(2)
    hidden = cells.gru(graph, graph.input, *GATES[:3], reset_after=True, inner_bias=[1, 2, 3])
    (layer,) = recognise(graph.build(hidden.after))
    assert_gates(layer, update=GATES[0], reset=GATES[1], candidate=GATES[2])
    assert layer.inner_bias.tolist() == [1, 2, 3]


@pytest.mark.parametrize("spelling", ["blend", "products", "increment"])
def test_a_hand_written_gru_with_fused_and_mirrored_gates(spelling):
    graph = GraphBuilder(2)
    hidden = graph.state("custom", "x", 3)
    reset, taken = fused(graph, hidden, GATES[:2])
    fresh = tanh(graph, GATES[2].apply(graph, graph.input, graph.product(hidden, reset)))
    if spelling == "blend":
        after = graph.blend(sigmoid(graph, GATES[1].apply(graph, graph.input, hidden)), fresh, hidden)
    elif spelling == "products":
        after = graph.blend(taken, fresh, hidden)
    else:
        after = graph.add(hidden, graph.product(taken, graph.add(fresh, graph.scale(hidden, -1))))
    graph.update(hidden, after)
    (layer,) = recognise(graph.build(after))
    assert layer.kind == "gru_before"
    assert_gates(layer, update=[-part for part in GATES[1]], reset=GATES[0], candidate=GATES[2])


def test_a_hand_written_lstm_with_the_cell_first():
    graph = GraphBuilder(2)
    cell, hidden = graph.state("first", "c", 3), graph.state("second", "h", 3)
    opening, forget, output = fused(graph, hidden, GATES[:3])
    candidate = tanh(graph, GATES[3].apply(graph, graph.input, hidden))
    next_cell = graph.add(graph.product(candidate, opening), graph.product(cell, forget))
    graph.update(cell, next_cell)
    graph.update(hidden, graph.product(tanh(graph, next_cell), output))
    (layer,) = recognise(graph.build(hidden))
    assert [block.name for block in layer.blocks] == ["h", "c"]
    assert_gates(layer, input=GATES[0], forget=GATES[1], output=GATES[2], candidate=GATES[3])


def test_nnarx_lags_and_state_matrix():
    graph = GraphBuilder(1)
    first = RNG.normal(size=(4, 6))
    layers = [cells.Dense(first), cells.Dense(RNG.normal(size=(1, 4)))]
    hidden = cells.nnarx(graph, graph.input, layers, output_lags=2, input_lags=4)
    (layer,) = recognise(graph.build(hidden.before))
    assert layer.lags == 3
    np.testing.assert_array_equal(layer.gates["layer0"].state_weight, np.delete(first, 2, axis=1))


@pytest.mark.parametrize(
    "activation",
    [
        nonlinearities.clipped(tanh, 2.0),
        nonlinearities.hard_sigmoid(0.2),
        nonlinearities.leaky_relu(0.1),
        nonlinearities.scaled_tanh(1.7, 0.6),
        nonlinearities.identity,
    ],
)
def test_an_elman_cell_with_another_activation_is_not_plain(activation):
    graph = GraphBuilder(2)
    assert (
        recognise(graph.build(cells.elman(graph, graph.input, GATES[0], activation=activation).after)) == ()
    )


def test_cells_in_a_feedback_loop_are_not_layers():
    graph = GraphBuilder(2)
    fed_back = graph.state("loop", "y", 2)
    hidden = cells.elman(graph, graph.add(graph.input, fed_back), GATES[0])
    graph.update(fed_back, graph.select(hidden.after, [0, 1]))
    assert recognise(graph.build(hidden.after)) == ()
