"""The guarantees on the model itself, for every cell type and both timings."""

from functools import cache

import numpy as np
import pytest
from random_models import KINDS, random_model

from rnncert.control import nmpc
from rnncert.control.controller import Nmpc
from rnncert.models.simulation import step

every_model = pytest.mark.parametrize(
    ("kind", "feedthrough"), [(kind, feedthrough) for kind in KINDS for feedthrough in (True, False)]
)


@cache
def design_for(kind, feedthrough, **settings):
    scale = 0.1 if kind not in ("rnn", "gru_before", "gru_after", "nnarx", "relu") else 0.3
    model = random_model(kind, seed=2, inputs=2, outputs=2, scale=scale, feedthrough=feedthrough)
    return nmpc(model, "-1:1", **{"horizon": 5, **settings}).design


def some_state(design, seed):
    """A corner of the state box, which is as far from everything as a state can be."""
    low, high = np.clip([design.state_box.low, design.state_box.high], -3, 3)
    return np.where(np.random.default_rng(seed).random(len(low)) < 0.5, low, high)


def run(controller, state, setpoint, steps):
    """Yields the true state at which each plan was made. It feeds the newest output, as a user would."""
    model = controller.model
    measurement = None if model.feedthrough else step(model, state, np.zeros(model.input_size))[1]
    for _ in range(steps):
        inputs = controller.step(measurement, setpoint)
        assert controller.design.input_range.contains(inputs)
        yield state
        state, output = step(model, state, inputs)
        measurement = output if model.feedthrough else step(model, state, inputs)[1]


def assert_cost_falls(controller, seed):
    goal, start = (
        controller.equilibria.at(np.array([0.7, -0.9][: controller.model.input_size])),
        some_state(controller.design, seed),
    )
    controller.reset(start)
    bound, cost = np.inf, controller.design.cost
    for state in run(controller, start, goal.output, 15):
        plan, goal = controller.plan, controller.target.equilibrium
        np.testing.assert_allclose(controller.estimate, state, atol=1e-12)
        assert plan.cost <= bound * (1 + 1e-9) + 1e-20
        errors, effort = state - goal.state, plan.inputs[0] - goal.input
        bound = plan.cost - errors @ cost.state_weight @ errors - effort @ cost.input_weight @ effort


@every_model
def test_with_the_true_state_the_cost_falls_by_the_stage_cost(kind, feedthrough):
    assert_cost_falls(Nmpc(design_for(kind, feedthrough)), seed=0)


@pytest.mark.parametrize("iterations", [0, 1])
@pytest.mark.parametrize("horizon", [1, 4])
def test_an_iteration_limit_keeps_the_guarantee(iterations, horizon):
    assert_cost_falls(Nmpc(design_for("lstm", True, iterations=iterations, horizon=horizon)), seed=1)


def assert_converges_from_a_wrong_estimate(design, steps=80):
    controller, start, guess = Nmpc(design), some_state(design, 3), some_state(design, 4)
    guess = guess if (guess != start).any() else start / 2
    controller.reset(guess)
    setpoint, detector = (
        design.equilibria.at(np.array([-0.5, 0.4][: design.model.input_size])).output,
        design.detector,
    )
    for time, state in enumerate(run(controller, start, setpoint, steps)):
        assert design.state_box.contains(controller.estimate)
        bound = detector.mu * detector.rate**time * np.linalg.norm(guess - start)
        assert np.linalg.norm(controller.estimate - state) <= bound + 1e-12
    np.testing.assert_allclose(state, controller.target.equilibrium.state, atol=1e-7)
    np.testing.assert_allclose(step(design.model, state, controller.plan.inputs[0])[1], setpoint, atol=1e-7)


@every_model
def test_from_a_wrong_estimate_the_loop_converges_and_the_observer_keeps_its_bound(kind, feedthrough):
    design = design_for(kind, feedthrough)
    assert design.blueprint.observer.method == "small-gain"
    assert_converges_from_a_wrong_estimate(design)


@pytest.mark.parametrize("feedthrough", [True, False])
@pytest.mark.parametrize("kind", ["gru_before", "gru_after"])
@pytest.mark.parametrize("observer", ["published", "open-loop"])
def test_so_it_does_with_the_other_observers(kind, feedthrough, observer):
    assert_converges_from_a_wrong_estimate(design_for(kind, feedthrough, observer=observer))


@pytest.mark.parametrize("name", ["lag-gru8", "ph-rnn8"])
def test_both_hold_for_models_that_torch_exported(shared, name):
    design = nmpc(shared / f"cases/provable/{name}.onnx", "-1:1", m=50).design
    assert design.model.feedthrough
    assert_cost_falls(Nmpc(design), seed=0)
    assert_converges_from_a_wrong_estimate(design, steps=400)
