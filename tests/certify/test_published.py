import json

import numpy as np
import pytest
from hypothesis import assume, given, settings
from random_models import PLAIN_KINDS, models, random_model, unit_range

from rnncert.certify.published import published_residuals
from rnncert.models import Box, GraphBuilder, cells, nonlinearities
from rnncert.models.loading import load
from rnncert.models.simulation import linearise, rollout
from rnncert.verification.invariant import state_box


def residuals(model, inputs=None):
    inputs = inputs or unit_range(model)
    return published_residuals(model, inputs, state_box(model, inputs))


def scalar(input_weight, state_weight, bias=0.0):
    return cells.Gate([[input_weight]], [[state_weight]], [bias])


def sigmoid(value):
    return 1 / (1 + np.exp(-value))


def test_the_gru_formula_and_its_terms():
    graph = GraphBuilder(1)
    gates = scalar(0.3, -0.1, 0.2), scalar(0.5, 0.4), scalar(-1.0, 0.6, 0.1)
    (layer,) = residuals(graph.build(cells.gru(graph, 0, *gates, reset_after=False).after))
    gain, update = 0.6 * (0.4 / 4 + sigmoid(0.9)), (1 + np.tanh(1.7)) * 0.1 / 4
    assert layer.nu == pytest.approx(gain + update / (1 - sigmoid(0.6)) - 1)
    assert layer.rate == pytest.approx(sigmoid(0.6) + (1 - sigmoid(0.6)) * gain + update)
    assert layer.iss == pytest.approx(0.6 * sigmoid(0.9) - 1)
    assert sum(term.value for term in layer.terms) == pytest.approx(layer.nu + 1)
    assert layer.largest_term.name.startswith("candidate")


def test_the_inner_bias_counts():
    """Without it ν is negative, though the cell has two equilibria."""
    graph = GraphBuilder(1)
    gates = scalar(0, 0), scalar(0, 0.2), scalar(0.5, 0.1, -25)
    (layer,) = residuals(graph.build(cells.gru(graph, 0, *gates, reset_after=True, inner_bias=[50]).after))
    assert layer.nu == pytest.approx(0.1 * sigmoid(0.2) + 50.1 * 0.2 / 4 - 1)
    assert (layer.passed, layer.mu, layer.rate) == (False, None, None)
    assert layer.largest_term.name.startswith("reset gate")


@pytest.mark.parametrize("kind", ["gru_after", "lstm"])
def test_a_scaler_and_its_range_cancel(kind):
    model, graph = random_model(kind), GraphBuilder(1)
    scaled = graph.build(graph.embed(model, graph.scale(graph.input, 0.1, -3.0))[model.output])
    assert residuals(scaled, Box([20.0], [40.0]))[0].nu == pytest.approx(residuals(model)[0].nu)


@pytest.mark.parametrize("kind", ["hard_gru", "peephole_lstm", "projected_lstm", "softsign_elu"])
def test_other_cells_have_no_nu(kind):
    (layer,) = residuals(random_model(kind))
    assert (layer.layer, layer.nu, layer.passed) == (kind, None, False)
    assert "not a plain" in layer.reason


def test_a_start_outside_the_standard_box_has_no_nu():
    graph = GraphBuilder(1)
    lower = cells.gru(graph, 0, *[scalar(0.1, 0.1)] * 3, reset_after=True, initial=[1.5])
    upper = cells.lstm(graph, lower.after, *[scalar(0.1, 0.1)] * 4, initial_cell=[5.0])
    assert ["standard box" in layer.reason for layer in residuals(graph.build(upper.after))] == [True, True]


def test_an_unbounded_layer_has_a_nu_but_the_gru_above_has_none():
    graph = GraphBuilder(1)
    lower = cells.elman(graph, 0, scalar(1, 0.5), activation=nonlinearities.relu)
    upper = cells.gru(graph, lower.after, *[scalar(0.1, 0.1)] * 3, reset_after=True)
    model, everywhere = graph.build(upper.after), Box([0, -1], [np.inf, 1])
    assert [layer.nu for layer in published_residuals(model, unit_range(model), everywhere)] == [-0.5, None]


@pytest.mark.parametrize("weight", [0.0, 1000.0])
def test_extreme_weights_give_finite_figures(weight):
    graph = GraphBuilder(1)
    lower = cells.gru(graph, 0, *[scalar(weight, weight)] * 3, reset_after=True)
    upper = cells.lstm(graph, lower.after, *[scalar(weight, weight)] * 4)
    for layer in residuals(graph.build(upper.after)):
        assert layer.passed == (weight == 0)
        assert np.isfinite([layer.nu, layer.iss, layer.mu or 0, *(term.value for term in layer.terms)]).all()
        assert (layer.mu or 0) < 100


@settings(max_examples=60)
@given(models([*PLAIN_KINDS, "relu"], scales=(0.05, 0.2, 0.4, 0.6)))
def test_no_product_of_jacobians_beats_the_published_constants(model):
    (layer,) = residuals(model)
    assume(layer.passed)
    generator, box = np.random.default_rng(0), state_box(model, unit_range(model))
    inputs = generator.uniform(-2, 2, (100, 8, model.input_size)).clip(-1, 1)
    starts = Box(*np.clip([box.low, box.high], -5, 5)).sample(generator, 100)
    product = np.eye(model.state_size)
    jacobians = linearise(model, rollout(model, inputs, starts).states[:, :-1], inputs).a
    for step in range(8):
        product = jacobians[:, step] @ product
        assert np.linalg.norm(product, 2, axis=(1, 2)).max() <= layer.mu * layer.rate ** (step + 1) + 1e-9


def test_reference_cases(shared):
    for name, expected in json.loads((shared / "cases/expected.json").read_text()).items():
        (layer,) = residuals(load(shared / "cases" / name))
        assert layer.nu == pytest.approx(expected["nu"], rel=1e-4), name
