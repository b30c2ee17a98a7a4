import numpy as np
import pytest
from random_models import KINDS, random_model, unit_range

from rnncert.control.equilibrium import Equilibria
from rnncert.models import GraphBuilder, InputError
from rnncert.models.nonlinearities import tanh
from rnncert.models.simulation import rollout, step
from rnncert.verification.invariant import state_box


def equilibria_of(model):
    return Equilibria(model, unit_range(model), state_box(model, unit_range(model)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (2, 2), (2, 1), (1, 2)])
def test_a_reachable_setpoint_is_met_by_an_equilibrium(kind, inputs, outputs):
    model = random_model(kind, inputs=inputs, outputs=outputs, scale=0.3)
    setpoint = rollout(model, np.tile([0.6, -0.3][:inputs], (300, 1))).outputs[-1]
    target = equilibria_of(model).target(setpoint)
    following, output = step(model, target.equilibrium.state, target.equilibrium.input)
    assert target.reachable
    assert unit_range(model).contains(target.equilibrium.input)
    np.testing.assert_allclose(following, target.equilibrium.state, atol=1e-11)
    np.testing.assert_allclose(output, setpoint, atol=1e-8)


@pytest.mark.parametrize("setpoint", [[3.0, 3.0], [-2.0, 0.1], [0.0, 1e6]])
def test_an_unreachable_setpoint_gets_the_nearest_output(setpoint):
    model = random_model("gru_after", inputs=2, outputs=2, scale=0.3)
    equilibria = equilibria_of(model)
    target = equilibria.target(np.array(setpoint))
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 31)] * 2), -1).reshape(-1, 1, 2)
    outputs = np.vstack(
        [rollout(model, np.repeat(grid, 80, axis=1)).outputs[:, -1], target.equilibrium.output]
    )
    misses = np.linalg.norm((outputs - setpoint) / equilibria.output_span, axis=1)
    assert not target.reachable
    assert misses[-1] <= misses.min() + 1e-8


def test_a_setpoint_too_far_for_floating_point_keeps_its_direction():
    equilibria = equilibria_of(random_model("gru_after", scale=0.3))
    np.testing.assert_allclose(
        equilibria.target(np.array([1e30])).equilibrium.output, equilibria.output_range.high
    )


def test_the_search_leaves_a_wrong_valley():
    graph = GraphBuilder(1)
    state = graph.state("cubic", "x", 2)
    graph.update(state, tanh(graph, graph.affine(([[8.0], [1.0]], graph.input))))
    equilibria = equilibria_of(graph.build(graph.affine(([[1.0, -1.0]], state))))
    assert equilibria.target(np.array([-0.5]), near=equilibria.at(np.array([0.9]))).reachable


def test_an_output_that_no_input_moves_is_refused():
    graph = GraphBuilder(1)
    state = graph.state("lag", "x", 1)
    graph.update(state, tanh(graph, graph.affine(([[0.5]], state), bias=[0.2])))
    with pytest.raises(InputError, match="no input moves the output 'y1'"):
        equilibria_of(graph.build(state))
