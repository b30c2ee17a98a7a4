"""Cases in which a controller's bounds are tight, so that a weaker bound would be a false one."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnncert.certify.verdict import prove
from rnncert.control import nmpc, robust_nmpc
from rnncert.control.robust.controller import RobustNmpc
from rnncert.control.robust.tube import Tube
from rnncert.control.tuning import choose_observer
from rnncert.models import Box, GraphBuilder, cells
from rnncert.models.errors import NotCertified
from rnncert.models.functions import TANH
from rnncert.models.measurement import measured
from rnncert.models.simulation import linearise, rollout, step
from rnncert.verification.detector import DisturbanceEvidence, GateEvidence, check_detector
from rnncert.verification.interval import Interval

UNIT = Box([-1.0], [1.0])


def linear(a, b, c):
    graph = GraphBuilder(len(b[0]))
    state = graph.state("linear", "x", len(a))
    graph.update(state, graph.affine((a, state), (b, graph.input)))
    return graph.build(graph.affine((c, state)))


def assert_bounds_every_power(detector):
    graph = detector.graph
    error = linearise(graph, graph.initial_state, np.zeros(graph.input_size)).a
    peaks = [np.linalg.norm(np.linalg.matrix_power(error / detector.rate, k), 2) for k in range(30)]
    assert 1.5 < max(peaks) <= detector.mu


def test_the_gate_observer_pays_for_the_change_of_norm():
    model = linear([[0.9, 0, 0, 0]] * 4, [[0.1]] * 4, [[1.0, 0, 0, 0]])
    box = Box([-2.0] * 4, [2.0] * 4)
    assert_bounds_every_power(check_detector(GateEvidence(gains={}), model, box, UNIT, None))


@pytest.mark.parametrize("method", ["small-gain", "disturbance"])
def test_an_observer_covers_its_overshoot(method):
    a = [[0.5, 4.0], [0.0, 0.5]] if method == "small-gain" else [[0.5, 0.0], [0.0, 0.5]]
    result = prove(linear(a, [[1.0], [1.0]], [[0.0, 100.0]]), "-1:1")
    evidence = choose_observer(result, method) if method == "small-gain" else DisturbanceEvidence(weight=1)
    place = result.model, result.state_box, result.input_range
    assert_bounds_every_power(check_detector(evidence, *place, result.constants))


def test_a_correction_can_move_a_saturated_unit_to_where_it_is_steep():
    graph = GraphBuilder(1)
    state = graph.state("cell", "x", 1)
    argument = graph.scale(graph.input, 0.1, 2.5)
    graph.update(state, graph.activation(TANH, argument))
    model = graph.build(state)
    detector = check_detector(GateEvidence(gains={argument: [[0.7]]}), model, UNIT, UNIT, None)
    error = step(detector.graph, [1.0], [0.0, -1.0])[0] - step(model, [-1.0], [0.0])[0]
    assert 0.1 < abs(error[0]) <= 2 * detector.rate


@given(st.integers(0, 1000), st.sampled_from([0.0, 0.1]), st.sampled_from([0.0, 1.0]))
def test_the_tube_holds_at_the_corners_of_the_disturbances(seed, push, error):
    rng = np.random.default_rng(seed)
    metric, slope = rng.normal(size=(2, 2, 2))
    gain, (v, w) = np.linalg.solve(slope, np.diag(rng.uniform(0.2, 0.9, 2))), rng.uniform(0, 1, (2, 2))
    tube = Tube.of(metric, 0.3, gain, Interval.of(slope), v, push * w, np.zeros(2))
    angles = np.linspace(0, 2 * np.pi, 60)
    moved = 0.3 * error * np.c_[np.cos(angles), np.sin(angles)] @ np.linalg.inv(metric).T
    corners = np.array(list(product([-1, 1], repeat=4)))[:, None]
    miss = moved + corners[..., :2] * push * w
    innovation = miss @ slope.T + corners[..., 2:] * v
    jump = innovation @ gain.T
    corrected, skipped, longest = (
        np.linalg.norm(vectors @ metric.T, axis=-1).max() for vectors in (miss - jump, miss, jump)
    )
    assert (abs(innovation) <= tube.surprise(error)).all()
    assert max(corrected, skipped) <= tube.next_error(error)
    assert (tube.output_gains * 0.3 * longest <= tube.margins(error, 1) - tube.margins(error, 0)).all()
    assert tube.next_error(tube.first_error) <= tube.first_error * (1 + 1e-12)


def test_the_error_bound_covers_a_skipped_correction():
    one, zero = np.ones((1, 1)), np.zeros(1)
    assert Tube.of(one, 0.9, 0.5 * one, Interval.of(one), zero, zero, zero).next_error(1.0) >= 0.9


@cache
def short_sighted():
    """Its plans end long before the output has stopped ringing."""
    graph = GraphBuilder(1)
    hidden = cells.elman(graph, graph.input, cells.Gate([[0.3], [0.0]], [[0.6, -0.5], [0.5, 0.6]], [0, 0]))
    model = graph.build(graph.affine(([[0.0, 1.0]], hidden.after)))
    bounds = {"output_limits": "-0.2:0.2", "output_disturbance": 0.01, "observer_weight": 0.3}
    return robust_nmpc(model, "-1:1", initial_input=[0.0], horizon=1, m=0, **bounds)


def test_a_safe_plan_keeps_the_tightened_limits_for_ever():
    controller, rng, safe = short_sighted(), np.random.default_rng(0), 0
    planner, error, box = controller.planner, controller.error_bound, controller.design.state_box
    margins = planner.tube.margins(error, np.arange(60))
    for held in np.linspace(-0.7, 0.7, 141):
        goal = controller.equilibria.at(np.array([held]))
        for distance in (0.0, 0.1, 0.3):
            state = np.clip(goal.state + distance * rng.normal(size=2), box.low, box.high)
            if planner.is_safe(planner.follow(state, goal, goal.input[None]), goal, error):
                outputs = rollout(controller.model, np.tile(goal.input, (60, 1)), state).outputs
                assert (abs(outputs) + margins <= 0.2).all()
                safe += 1
    assert safe > 50


def test_robust_terms_that_the_evidence_does_not_cover_are_refused():
    design = short_sighted().design
    terms = design.blueprint.robust
    smaller = terms.proof.model_copy(update={"metric": (0.5 * np.array(terms.proof.metric)).tolist()})
    for change, message in [
        ({"proof": smaller}, "metric is not the model's"),
        ({"state_disturbance": [0.5, 0.5], "low": [None], "high": [None]}, "out of the certified box"),
    ]:
        blueprint = design.blueprint.model_copy(update={"robust": terms.model_copy(update=change)})
        with pytest.raises(NotCertified, match=message):
            RobustNmpc(replace(design, blueprint=blueprint))


@pytest.mark.parametrize(
    ("model", "weight", "lost"),
    [
        (linear([[0.6, -0.7], [0.7, 0.6]], 0.1 * np.eye(2), [[1, 0], [1, 0.05]]), None, lambda k: [1, 0]),
        (linear([[-0.152, -0.993], [0.807, -1.183]], [[1], [1]], [[-0.713, 0.621]]), 1.0, lambda k: k % 3),
    ],
    ids=["one sensor is out", "the sensor is slow"],
)
def test_the_estimate_converges_through_gaps(model, weight, lost):
    controller, plant = nmpc(model, "-1:1", observer_weight=weight, horizon=3), measured(model)
    controller.reset([0.0, 0.0])
    state, output, rest = np.array([0.1, 0.0]), *np.zeros((2, model.output_size))
    for sample in range(200):
        inputs = controller.step(np.where(lost(sample), np.nan, output), rest)
        error = np.linalg.norm(controller.estimate - state)
        state, output = step(plant, state, inputs)
    assert error < 1e-3
