from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_models import random_model

from rnncert.certify.verdict import prove
from rnncert.control import check_robust, load_controller, nmpc, robust_nmpc, save_controller
from rnncert.models import Box, GraphBuilder, InputError, cells
from rnncert.models.errors import NotCertified
from rnncert.models.measurement import readout
from rnncert.models.simulation import rollout, step

NOISE, PUSH, ERROR = 0.01, 0.002, 0.01


def ringing_model():
    """A lightly damped pair of units, whose output overshoots."""
    graph = GraphBuilder(1)
    hidden = cells.elman(
        graph, graph.input, cells.Gate([[0.3], [0.0]], [[0.6, -0.5], [0.5, 0.6]], [0.0, 0.0])
    )
    return graph.build(graph.affine(([[0.0, 1.0]], hidden.after)))


@cache
def controller_of(kind):
    """Its limits cut off a fifth of the output range at each end."""
    model = (
        ringing_model()
        if kind == "ringing"
        else random_model(kind, 2, inputs=2, outputs=2, scale=0.1, feedthrough=kind != "lstm")
    )
    span = nmpc(model, "-1:1", observer="open-loop").equilibria.output_range
    limits = Box(span.centre - 0.6 * span.radius, span.centre + 0.6 * span.radius)
    size = span.radius.min()
    return robust_nmpc(
        model,
        "-1:1",
        output_limits=limits,
        output_disturbance=NOISE * span.radius,
        state_disturbance=PUSH * size,
        initial_error=ERROR * size,
        initial_input=np.zeros(model.input_size),
        horizon=6,
        observer_weight=0.2,
    )


def disturbed_run(controller, seed, steps=30, scale=1.0):
    """Yields each true state and output, under disturbances that hold a corner of their boxes for a while."""
    rng, problem, model = np.random.default_rng(seed), controller.problem, controller.model
    head, span = readout(model), controller.equilibria.output_range

    def corners(size, hold):
        return np.repeat(rng.choice([-1.0, 1.0], (steps, len(size))), hold, axis=0)[:steps] * size

    pushes, noises = (
        scale * corners(size, rng.integers(1, 15))
        for size in (problem.state_disturbance, problem.output_disturbance)
    )
    setpoints = span.centre + corners(span.radius, 10)
    state = problem.start + corners(np.array(problem.terms.initial_error), 1)[0]
    controller.reset()
    output = None
    for push, noise, setpoint in zip(pushes, noises, setpoints, strict=True):
        inputs = controller.step(None if rng.random() < 0.1 else output, setpoint)
        before, state = state, step(model, state, inputs)[0] + push
        output = step(head, state, inputs)[1] + noise
        yield before, output


@given(st.sampled_from(["ringing", "gru_after", "lstm", "nnarx"]), st.integers(0, 10_000))
def test_limits_hold_and_a_safe_plan_is_never_lost(kind, seed):
    controller = controller_of(kind)
    planner, tube, last = controller.planner, controller.planner.tube, None
    for state, output in disturbed_run(controller, seed):
        plan, error = controller.plan, controller.error_bound
        assert np.linalg.norm(tube.metric @ (controller.estimate - state)) <= error
        assert (abs(output - plan.outputs[0]) <= tube.margins(error, 0)).all()
        assert planner.limits.contains(output)
        assert planner.is_safe(plan, controller.goal, error)
        if last is not None:
            earlier, goal, margins = last
            shifted = planner.follow(controller.estimate, goal, earlier.shifted(goal.input))
            assert planner.is_safe(shifted, goal, error)
            assert (abs(shifted.outputs[:-1] - earlier.outputs[1:]) <= np.diff(margins, axis=0) + 1e-14).all()
        last = plan, controller.goal, tube.margins(error, np.arange(len(plan.outputs)))
    assert controller.surprises == 0


def test_the_tube_is_attained_by_a_linear_model():
    graph = GraphBuilder(1)
    state = graph.state("lag", "x", 1)
    graph.update(state, following := graph.affine(([[0.8]], state), ([[0.2]], graph.input)))
    bounds = {"output_disturbance": 0.01, "state_disturbance": 0.004, "observer_weight": 0.0}
    check = check_robust(
        graph.build(following), "-1:1", output_limits="-0.5:0.5", initial_input=[0.0], **bounds
    )
    worst = 0.01 + 0.004 / (1 - 0.8)
    assert worst <= check.tightening[0] <= 1.01 * worst
    assert check.tightening_share == pytest.approx(worst, rel=0.01)


def test_the_output_goes_as_near_to_a_forbidden_setpoint_as_the_tube_allows():
    controller = controller_of("ringing")
    controller.reset()
    state, output = controller.problem.start, None
    for _ in range(60):
        state, output = step(controller.model, state, controller.step(output, [10.0]))
    room = controller.planner.limits.high - controller.check.tightening - output
    assert 0 <= room[0] <= 0.005 * controller.equilibria.output_span[0]


def test_the_largest_disturbance_is_the_edge_of_feasibility():
    settings = {"output_limits": "-0.1:0.15", "initial_input": [0.0]}
    largest = check_robust(
        ringing_model(), "-1:1", output_disturbance=0.01, **settings
    ).largest_output_disturbance
    assert check_robust(ringing_model(), "-1:1", output_disturbance=0.999 * largest, **settings).feasible
    with pytest.raises(NotCertified, match=r"not feasible.*It can take 0\.9\d* times"):
        robust_nmpc(ringing_model(), "-1:1", output_disturbance=1.02 * largest, **settings)


def test_a_start_outside_the_limits_is_refused():
    with pytest.raises(NotCertified, match="no plan from the initial state"):
        robust_nmpc(
            ringing_model(), "-1:1", output_limits="0.2:inf", output_disturbance=0.001, initial_input=[-1.0]
        )


def test_the_certified_box_holds_every_start_that_is_allowed():
    graph = GraphBuilder(1)
    state = graph.state("lag", "x", 1)
    graph.update(state, following := graph.affine(([[0.5]], state), ([[0.5]], graph.input)))
    model = graph.build(following)
    task = {"output_limits": "-5:5", "output_disturbance": 0, "initial_input": [0.9], "initial_error": 0.5}
    assert robust_nmpc(model, "-1:1", **task).design.state_box.high[0] >= 1.4
    with pytest.raises(NotCertified, match="may start outside"):
        robust_nmpc(model, certificate=prove(model, "-1:1").certificate, **task)


def test_a_disturbance_beyond_its_bound_is_counted_and_the_inputs_stay_limited():
    controller = controller_of("gru_after")
    for _ in disturbed_run(controller, seed=0, scale=100.0):
        assert controller.design.input_range.contains(controller.plan.inputs)
    assert controller.surprises > 0


def test_a_bound_from_residuals_is_labelled_statistical():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (400, 1))
    outputs = rollout(ringing_model(), inputs).outputs + rng.uniform(-0.01, 0.01, (400, 1))
    data = {"u": inputs[:, 0], "y": outputs[:, 0]}
    controller = robust_nmpc(
        ringing_model(), "-1:1", output_limits="-0.2:0.2", validation=data, initial_input=[0.0]
    )
    assert 0.01 <= controller.problem.output_disturbance[0] <= 0.011
    assert controller.check.label == "statistical"
    assert any("statistical" in sentence for sentence in controller.conditions.assumed)


def test_a_bundle_keeps_the_limits_and_checks_them_again(tmp_path):
    controller, path = controller_of("gru_after"), tmp_path / "robust.json"
    save_controller(controller, path)
    runs = [
        [output for _, output in disturbed_run(one, seed=1)] for one in (controller, load_controller(path))
    ]
    np.testing.assert_allclose(*runs, atol=1e-3)
    path.write_text(path.read_text().replace('"output_disturbance":[0.', '"output_disturbance":[5.'))
    with pytest.raises(NotCertified, match="not feasible"):
        load_controller(path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"initial_input": [0.0]}, "needs a disturbance bound"),
        ({"output_disturbance": 0.1}, "initial_input or initial_state"),
        ({"output_disturbance": -0.1, "initial_input": [0.0]}, "negative"),
    ],
)
def test_what_is_missing_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        robust_nmpc(ringing_model(), "-1:1", output_limits="-1:1", **settings)
