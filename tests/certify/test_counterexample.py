import json

import numpy as np
import pytest
import unstable_models
from hypothesis import given, settings
from pydantic import TypeAdapter
from random_models import KINDS, models, random_model, unit_range

from rnncert.certify.counterexample.replay import replay
from rnncert.certify.counterexample.search import search_orbits
from rnncert.certify.norm_search import propose_norms
from rnncert.models import Box, GraphBuilder, cells, nonlinearities
from rnncert.models.loading import load
from rnncert.models.simulation import linearise, step
from rnncert.verification.invariant import state_box
from rnncert.verification.norm_bound import check_norm
from rnncert.verification.orbit import Counterexample, check_counterexample, check_rate_floor


def search(model, inputs=None, **options):
    inputs = inputs or unit_range(model)
    return search_orbits(model, inputs, state_box(model, inputs), **options)


def assert_refuted(model, inputs=None):
    """The evidence survives JSON, the checker accepts it, and a plain simulation agrees."""
    inputs = inputs or unit_range(model)
    findings, box = search(model, inputs), state_box(model, inputs)
    assert findings.counterexample is not None, findings.description
    stored = TypeAdapter(Counterexample).validate_json(findings.counterexample.model_dump_json())
    assert check_counterexample(stored, model, box, inputs) >= 1
    first, second = replay(model, stored, box, steps=300).states
    assert np.abs(first - second)[-50:].max() > 1e-4
    return findings


def scalar_cell(input_weight, state_weight, bias, **options):
    graph = GraphBuilder(1)
    gate = cells.Gate([[input_weight]], [[state_weight]], [bias])
    return graph.build(cells.elman(graph, graph.input, gate, **options).after)


@pytest.mark.parametrize("kind", unstable_models.KINDS)
def test_hidden_instabilities_are_refuted(kind):
    assert_refuted(kind(np.random.default_rng(0)))


def test_inputs_and_states_in_physical_units():
    graph = GraphBuilder(1)
    pressure = graph.state("tank", "p", 1, [1e5])
    argument = graph.affine(([[1.05e-3]], pressure), ([[4e6]], graph.input), bias=[-105 - 4e6 * 3.1e-4])
    graph.update(pressure, graph.scale(nonlinearities.tanh(graph, argument), 1e3, 1e5))
    assert_refuted(graph.build(pressure), Box([2e-4], [9e-4]))


def test_a_window_outside_the_range_is_no_counterexample():
    model = scalar_cell(40.0, 1.05, -13.0)
    assert search(model, Box([0.33], [1.0])).counterexample is None
    assert "held at 0.32" in assert_refuted(model, Box([0.32], [1.0])).description


def test_an_upper_layer_that_is_bistable_only_at_inputs_it_never_gets():
    graph = GraphBuilder(1)
    lower = cells.elman(graph, graph.input, cells.Gate([[0.1]], [[0.2]], [2.0]), name="lower")
    upper = cells.elman(graph, lower.after, cells.Gate([[2.0]], [[1.5]], [0.0]), name="upper")
    assert search(graph.build(upper.after)).counterexample is None


@pytest.mark.parametrize(("input_weight", "reachable"), [(2.0, True), (0.05, False)])
def test_it_says_whether_the_model_gets_there_by_itself(input_weight, reachable):
    assert assert_refuted(scalar_cell(input_weight, 2.0, 0.0, initial=[0.9])).reachable is reachable


def test_an_integrator_after_an_lstm_is_refuted():
    graph = GraphBuilder(1)
    inner = random_model("lstm", scale=0.3)
    total = graph.state("sum", "y", 1)
    graph.update(total, graph.add(total, graph.embed(inner, graph.input)[inner.output]))
    findings = assert_refuted(graph.build(total))
    assert "sum.y[0] is kept for ever" in findings.description
    assert findings.reachable


def test_an_integrating_arx_model_is_refuted():
    graph = GraphBuilder(1)
    hidden = cells.nnarx(
        graph, graph.input, [cells.Dense([[1.5, -0.5, 0.3]], [1.0])], output_lags=2, input_lags=1
    )
    assert assert_refuted(graph.build(hidden.before)).counterexample.method == "persistent-difference"


def test_a_hard_gate_that_freezes_is_refuted():
    graph, idle = GraphBuilder(1), cells.Gate([[1.0]], [[0.0]], [0.0])
    options = {"reset_after": True, "gate_activation": nonlinearities.hard_sigmoid(0.2)}
    assert_refuted(
        graph.build(cells.gru(graph, 0, cells.Gate([[3.0]], [[0.0]], [0.0]), idle, idle, **options).after)
    )


@pytest.mark.parametrize("effort", ["floor", "quick"])
def test_the_floor_finds_a_peak_that_is_thin(effort):
    findings = search(scalar_cell(900.0, 0.97, 123.0), effort=effort)
    assert findings.counterexample is None
    assert 0.969 < findings.rate_floor <= 0.97


@pytest.mark.parametrize("activation", [nonlinearities.tanh, nonlinearities.relu, nonlinearities.identity])
def test_a_network_of_zeros(activation):
    findings = search(scalar_cell(0.0, 0.0, 0.0, activation=activation))
    assert (findings.counterexample, findings.rate_floor) == (None, 0)


def test_the_search_is_repeatable_and_takes_hints():
    model, hints = random_model("gru_after", scale=3.0), [(np.zeros(3), [0.5]), (np.ones(3), [7.0])]
    assert search(model, hints=hints) == search(model, hints=hints)


@settings(max_examples=20)
@given(models(KINDS, scales=(0.2, 0.6, 2.0, 5.0)))
def test_evidence_agrees_with_simulation_and_with_proofs(model):
    inputs = unit_range(model)
    box = state_box(model, inputs)
    findings = search_orbits(model, inputs, box)
    if (orbit := findings.slowest_orbit) is not None:
        following = step(model, orbit.states, orbit.inputs)[0]
        np.testing.assert_allclose(following, np.roll(orbit.states, -1, axis=0), rtol=1e-6, atol=1e-6)
        product = np.linalg.multi_dot(
            [np.eye(model.state_size), *linearise(model, orbit.states, orbit.inputs).a[::-1]]
        )
        rate = np.abs(np.linalg.eigvals(product)).max() ** (1 / len(orbit.inputs))
        assert rate - 2e-3 <= check_rate_floor(orbit, model, box, inputs) <= rate + 1e-6
    for evidence in propose_norms(model, inputs, box):
        assert findings.counterexample is None
        assert (findings.rate_floor or 0) <= check_norm(evidence, model, box, inputs).rate


def test_reference_cases(shared):
    for name, expected in json.loads((shared / "cases/expected.json").read_text()).items():
        model = load(shared / "cases" / name)
        if name.startswith("unstable"):
            assert_refuted(model)
        else:
            assert search(model, effort="floor").rate_floor >= expected["slowest_equilibrium"] - 0.002, name
