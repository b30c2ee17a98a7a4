"""Lifelong learning: what is adopted, what is refused, and what a refusal leaves."""

from pathlib import Path

import numpy as np
import pytest
from random_models import random_model

from rnncert.certify.stored import verify
from rnncert.certify.verdict import prove
from rnncert.control import lifelong_nmpc, load_controller, loop, nmpc
from rnncert.control.plants import PhNeutralisation
from rnncert.control.tuning import whole_model_proof
from rnncert.models import GraphBuilder, cells
from rnncert.models.errors import InputError
from rnncert.models.simulation import respond, step
from rnncert.models.weights import frozen

LOOPS = Path(__file__).parents[2] / "examples/loops"
NEVER = 10**6


def network(memory=((0.5, 0.0), (0.0, 0.5)), gain=1.0, feedthrough=True):
    graph = GraphBuilder(1)
    hidden = cells.elman(graph, graph.input, cells.Gate([[0.3], [0.2]], memory, [0.0, 0.0]))
    return graph.build(graph.affine(([[gain, gain]], hidden.after if feedthrough else hidden.before)))


def drive(controller, plant, steps, spoil=lambda sample, measurement: measurement):
    """The inputs, and the last tracking error."""
    state, newest, inputs = plant.initial_state, np.zeros(1), []
    for sample in range(steps):
        setpoint = 0.3 if sample // 25 % 2 else -0.2
        inputs.append(controller.step(spoil(sample, newest), setpoint))
        state, newest = step(plant, state, inputs[-1])
        newest = newest if plant.feedthrough else step(plant, state, inputs[-1])[1]
    return np.array(inputs), abs(newest[0] - setpoint)


def evidence(model):
    return whole_model_proof(prove(model, "-1:1"))


def test_the_example_halves_the_prediction_error_and_exports_its_last_model(tmp_path):
    result = loop(LOOPS / "lifelong.toml", bundle=tmp_path / "last.json")
    figures = result.as_json()
    assert figures["prediction_rmse"] <= 0.5 * figures["frozen_prediction_rmse"]
    assert figures["updates_adopted"] >= 10 and result.passed and result.offset < 0.005
    assert load_controller(tmp_path / "last.json").model.digest == result.controller.model.digest


@pytest.mark.parametrize(("feedthrough", "offset_free"), [(True, None), (False, "disturbance")])
def test_it_learns_a_new_gain_through_gaps_and_fault_codes(feedthrough, offset_free):
    model, plant = (network(gain=gain, feedthrough=feedthrough) for gain in (1.0, 1.2))
    controller = lifelong_nmpc(
        model, "-1:1", window=60, interval=25, offset_free=offset_free, initial_input=0
    )
    _, error = drive(controller, plant, 200, lambda k, y: {3: None, 20: 1e30}.get(k % 40, y))
    probe = np.random.default_rng(0).uniform(-0.3, 0.3, (100, 1))
    before, after = (
        abs(respond(m, probe)[1] - respond(plant, probe)[1]).max() for m in (model, controller.model)
    )
    assert all(update.adopted for update in controller.updates)
    assert after < 0.3 * before and error < 0.01


def test_a_move_that_the_checker_proves_is_taken_whole():
    """Here fits end past training's barrier, which is stricter than the checker."""
    path = LOOPS / "ph.onnx"
    controller = lifelong_nmpc(path, certificate=f"{path}.cert.json", initial_input=16)
    state, setpoint = PhNeutralisation().rest([16.0]), 7.5
    for sample in range(600):
        plant = PhNeutralisation(buffer_flow=0.55 + sample / 3000)
        state = plant.advance(
            state, controller.step(plant.output(state), setpoint + 0.2 * (sample // 50 % 2))
        )
    learnt, frozen_error = controller.history.errors
    assert learnt < 0.3 * frozen_error


def test_only_a_global_drift_carries_a_change_over_to_other_regions():
    model, far, moved = network(), np.full((30, 1), -0.9), {}
    for drift in ("global", "local"):
        controller = lifelong_nmpc(model, "-1:1", window=60, interval=30, drift=drift, initial_input=0.9)
        state, newest = controller.nmpc.equilibria.at(np.array([0.9])).state, None
        for _ in range(150):
            state, newest = step(model, state, controller.step(newest, 0.8))
            newest = newest + 0.02
        assert abs(newest[0] - 0.8) < 0.005
        moved[drift] = (respond(controller.model, far)[1] - respond(model, far)[1])[-1, 0]
    assert abs(moved["local"]) < 0.5 * moved["global"]


@pytest.mark.parametrize("kind", ["lstm", "nnarx", "stack"])
def test_other_cells_learn_too(kind):
    model = random_model(kind, units=2, scale=0.2)
    controller = lifelong_nmpc(model, "-1:1", window=40, interval=30, evaluations=20, initial_input=0)
    drive(controller, model, 90, lambda _, measurement: measurement + 0.05)
    assert controller.updates[-1].adopted and controller.model.digest != model.digest


@pytest.mark.parametrize(
    ("candidate", "settings", "message"),
    [
        (network(((2.0, 0.0), (0.0, 0.5))), {}, "small-gain inequality does not hold"),
        (network(feedthrough=False), {}, "another timing"),
        (network(gain=0.0), {}, "no input moves the output"),
        (network(((0.95, 0.0), (0.0, 0.5))), {"max_rate": 0.7}, "above the limit"),
        (network(((0.95, 0.0), (0.0, 0.5))), {"max_rate": 0.99, "q": 1, "s": 2, "m": 1}, "design fails"),
    ],
)
def test_a_refused_model_changes_nothing(candidate, settings, message):
    model = network()
    controller = lifelong_nmpc(model, "-1:1", interval=NEVER, **settings)
    plain = nmpc(model, "-1:1", **{key: value for key, value in settings.items() if key != "max_rate"})
    for each in (controller, plain):
        drive(each, model, 5)
    update = controller.offer(candidate, evidence(candidate) or evidence(model))
    assert message in update.refusal and controller.model is plain.model
    np.testing.assert_array_equal(drive(controller, model, 5)[0], drive(plain, model, 5)[0])


def test_absurd_measurements_never_stop_the_loop_or_get_an_unproved_model_in():
    controller, rng = (
        lifelong_nmpc(network(), "-1:1", window=20, interval=15, pull=0),
        np.random.default_rng(0),
    )
    inputs, _ = drive(controller, network(), 60, lambda k, _: None if k < 20 else 300 * rng.normal(size=1))
    assert abs(inputs).max() <= 1 and len(controller.updates) == 4
    assert verify(controller.nmpc.design.certificate, controller.model).holds


def test_a_switch_to_the_same_model_leaves_a_delayed_observer_as_it_was():
    model = random_model("gru_before", units=2, scale=0.2, feedthrough=False)
    pair = [lifelong_nmpc(model, "-1:1", interval=NEVER, observer="published") for _ in range(2)]
    for controller in pair:
        drive(controller, model, 40, lambda _, measurement: measurement + 0.1)
    assert pair[0].offer(model, evidence(model)).adopted
    for controller in pair:
        controller.step(0.2, 0.3)
    np.testing.assert_allclose(pair[0].nmpc.estimate, pair[1].nmpc.estimate, atol=1e-12)


def test_no_switch_cuts_short_the_pause_after_a_gap():
    model = random_model("gru_before", seed=1, units=2, outputs=2, scale=0.8)
    controller = lifelong_nmpc(model, "-1:1", interval=NEVER, observer="published")
    proof, pause, zero = evidence(model), controller.nmpc.design.detector.pause, [0.0, 0.0]
    assert pause > 1 and "uncorrected for good" in " ".join(controller.conditions.checked)
    for measurement in [zero] * 60 + [None]:
        controller.step(measurement, zero)
    adopted = []
    for _ in range(pause):
        controller.step(zero, zero)
        adopted.append(controller.offer(model, proof).adopted)
    assert adopted == [False] * (pause - 1) + [True]
    assert "missing measurement" in controller.updates[0].refusal


def test_a_model_with_another_metric_must_wait():
    first, second = network(((0.3, 0.9), (0.0, 0.3))), network(((0.3, 0.0), (0.9, 0.3)))
    controller = lifelong_nmpc(first, "-1:1", interval=NEVER)
    drive(controller, first, 1)
    assert "do not make up for" in controller.offer(second, evidence(second)).refusal
    drive(controller, first, 40)
    estimate = controller.nmpc.estimate.copy()
    assert controller.offer(second, evidence(second)).jump > 1.5
    np.testing.assert_array_equal(controller.nmpc.estimate, estimate)
    assert not controller.offer(first, evidence(first)).adopted


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (network(), {"window": 5}, "window cannot be 5"),
        (network(), {"pull": np.nan}, "pull cannot be"),
        (network(), {"drift": "far"}, "Choose global or local"),
        (network(), {"max_rate": 0.1}, "max_rate is 0.1"),
        (network(), {"offset_free": "integral"}, "no integral action"),
        (frozen(network()), {}, "no trainable weights"),
    ],
)
def test_bad_settings(model, settings, message):
    with pytest.raises(InputError, match=message):
        lifelong_nmpc(model, "-1:1", **settings)
