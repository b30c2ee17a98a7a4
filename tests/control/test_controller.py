"""Building, refusing, bad measurements, bundles and the CasADi problem."""

import json
from functools import cache

import numpy as np
import pytest
from random_models import random_model

from rnncert.certify.verdict import prove
from rnncert.control import casadi_problem, load_controller, nmpc, save_controller
from rnncert.models import InputError
from rnncert.models.errors import NotCertified
from rnncert.models.simulation import step

SCHEMES = [None, "disturbance", "integral"]
MODEL = random_model("gru_after", seed=2, inputs=2, outputs=2, scale=0.3)


@cache
def certificate():
    return prove(MODEL, "-1:1").certificate


def build(**settings):
    return nmpc(MODEL, certificate=certificate(), **{"horizon": 8, **settings})


def run(controller, setpoint, steps, offset=0.0, state=None):
    """The inputs and outputs, with `offset` added to the output. It goes on from where the controller is."""
    state, output = state or (MODEL.initial_state, None)
    inputs, outputs = [], []
    for _ in range(steps):
        inputs.append(controller.step(output, setpoint))
        following, output = step(MODEL, state, inputs[-1])
        state, output = following, output + offset
        outputs.append(output)
    return np.array(inputs), np.array(outputs), (state, output)


def test_an_unproved_model_gets_no_controller():
    with pytest.raises(NotCertified, match="not proved"):
        nmpc(random_model("rnn", scale=4.0), "-1:1")


def test_a_certificate_must_be_for_this_model_and_range():
    with pytest.raises(NotCertified, match="other weights"):
        nmpc(random_model("gru_after", inputs=2), certificate=certificate())
    with pytest.raises(NotCertified, match="covers the inputs"):
        nmpc(MODEL, "-2:2", certificate=certificate())
    narrow = nmpc(MODEL, "-0.2:0.1", certificate=certificate())
    inputs = run(narrow, [5.0, 5.0], 10)[0]
    assert -0.2 <= inputs.min() <= inputs.max() <= 0.1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"q": 1, "s": 0.5}, "S − Q"),
        ({"q": 1, "s": 1.001, "m": 1}, r"Take m = \d+ or more"),
        ({"r": 0}, r"σ_min\(R\)"),
        ({"q": [1, 1, -1]}, r"σ_min\(Q\)"),
    ],
)
def test_a_failing_design_is_refused(settings, message):
    with pytest.raises(NotCertified, match=message):
        build(**settings)


@pytest.mark.parametrize(
    "settings", [{}, {"m": 0}, {"m": 300}, {"q": 3.0}, {"q": 1, "s": 1.001}, {"r": [1, 2]}]
)
def test_what_is_left_open_is_chosen_to_pass(settings):
    weights = build(**settings).design.weights
    assert weights.passed
    assert weights.m == settings.get("m", weights.m)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizon": 0}, "horizon cannot be 0"),
        ({"horizon": 10**7}, "horizon cannot be"),
        ({"m": 10**7}, "past the solver's limit"),
        ({"m": -1}, "M is -1"),
        ({"offset_free": "yes"}, "Choose disturbance or integral"),
        ({"observer": "kalman"}, "no observer 'kalman'"),
        ({"observer_weight": 2}, "at most 1"),
        ({"offset_free": "integral", "gain_margin": 0.5}, "gain_margin cannot be 0.5"),
        ({"initial_input": [0, 3]}, "outside the input range"),
        ({"initial_state": [0, 0, 3]}, "outside the certified state box"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        build(**settings)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_bad_measurements_never_give_a_bad_input_and_are_forgotten(scheme):
    controller = build(offset_free=scheme)
    setpoint = controller.equilibria.at(np.array([0.3, -0.2])).output
    faults = [None, [np.nan, 0.1], [np.inf, -np.inf], [1e308, -1e308], [None, 0.0], [50.0, -50.0]]
    for fault in faults * 2:
        assert controller.design.input_range.contains(controller.step(fault, setpoint))
        assert controller.design.state_box.contains(controller.estimate)
    np.testing.assert_allclose(run(controller, setpoint, 300)[1][-1], setpoint, atol=1e-6)


def test_spare_inputs_stay_where_the_plant_rests():
    held = np.array([0.5, -0.3, 0.1])
    controller = nmpc(random_model("gru_after", inputs=3, scale=0.3), "-1:1", initial_input=held)
    output = controller.equilibria.at(held).output
    np.testing.assert_allclose(controller.step(output, output), held, atol=1e-6)


def test_a_masked_reading_is_missing():
    assert np.isnan(build().plausible(np.ma.array([0.0, 0.1], mask=[1, 0]))).tolist() == [True, False]


def test_a_bad_setpoint_or_size_is_refused_and_changes_nothing():
    controller = build()
    controller.step(None, [0.0, 0.0])
    plan = controller.plan
    for measurement, setpoint, message in [
        ([0, 0], [np.nan, 0], "not finite"),
        ([0, 0], None, "not finite"),
        ([0], [0, 0], "needs 2: y1, y2"),
        ("high", [0, 0], "not a list of numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            controller.step(measurement, setpoint)
    assert controller.plan is plan


def test_an_unreachable_setpoint_is_reported_and_the_nearest_is_held():
    controller = build()
    outputs = run(controller, [9.0, 9.0], 200)[1]
    assert not controller.target.reachable
    np.testing.assert_allclose(outputs[-1], controller.target.equilibrium.output, atol=1e-8)


@pytest.mark.parametrize("scheme", SCHEMES[1:])
def test_a_long_saturation_does_not_delay_the_recovery(scheme):
    recoveries = []
    for steps in (100, 400):
        controller = build(offset_free=scheme)
        setpoint = controller.equilibria.samples[0].output
        inputs, _, state = run(controller, setpoint, steps, offset=3.0)
        assert abs(inputs[-1]).max() == pytest.approx(1)
        errors = abs(run(controller, setpoint, 200, state=state)[1] - setpoint).max(axis=1)
        recoveries.append(np.flatnonzero(errors > 1e-3)[-1])
    assert recoveries[1] <= recoveries[0] + 1 < 120


def test_on_the_model_itself_the_integrator_stays_empty():
    controller = build(offset_free="integral", initial_state=MODEL.initial_state)
    run(controller, controller.equilibria.at(np.array([0.8, -0.8])).output, 5)
    assert abs(controller.integral).max() < 1e-6


@pytest.mark.parametrize(
    "settings", [{}, {"observer": "published"}, {"offset_free": "disturbance"}, {"offset_free": "integral"}]
)
def test_a_loaded_bundle_is_the_same_controller(settings, tmp_path):
    controller = build(**settings)
    save_controller(controller, tmp_path / "bundle.json")
    loaded = load_controller(tmp_path / "bundle.json")
    assert (type(loaded), loaded.conditions) == (type(controller), controller.conditions)
    np.testing.assert_array_equal(*(run(one, [0.1, 0.0], 10, offset=0.05)[0] for one in (controller, loaded)))


def _first_weight(bundle):
    return next(node for node in bundle["model"]["nodes"] if "bias" in node)["bias"]


@pytest.mark.parametrize(
    ("tamper", "error", "message"),
    [
        (lambda b: _first_weight(b).__setitem__(0, 0.123), NotCertified, "other weights"),
        (lambda b: b["certificate"].update({"lambda": 0.01}), NotCertified, "does not prove"),
        (lambda b: b["controller"]["observer"]["gain"][0].__setitem__(0, 50.0), NotCertified, "observer"),
        (lambda b: b["controller"]["observer"]["uncorrected"].update(rate=0.01), NotCertified, "observer"),
        (lambda b: b["controller"].update(s=b["controller"]["q"]), NotCertified, "S − Q"),
        (
            lambda b: b["controller"].update(input_limits=[[-2, 2], [-1, 1]]),
            NotCertified,
            "covers the inputs",
        ),
        (lambda b: b["controller"].update(q=[[1.0, 0.0]]), InputError, "weight Q"),
        (lambda b: b.pop("certificate"), InputError, "not a controller bundle"),
        (lambda b: b.update(format=2), InputError, "format 1"),
    ],
)
def test_a_changed_bundle_is_not_loaded(tamper, error, message, tmp_path):
    save_controller(build(observer="small-gain"), path := tmp_path / "bundle.json")
    tamper(bundle := json.loads(path.read_text()))
    path.write_text(json.dumps(bundle))
    with pytest.raises(error, match=message):
        load_controller(path)


def test_ipopt_finds_the_same_optimum_of_the_exported_problem(tmp_path):
    casadi = pytest.importorskip("casadi")
    controller = build(initial_input=[1.0, 1.0])
    controller.step(None, controller.equilibria.at(np.array([-0.9, 0.8])).output)
    problem, goal, plan = casadi_problem(controller), controller.target.equilibrium, controller.plan
    parameters = np.concatenate([controller.estimate, goal.state, goal.input])
    quiet = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes", "tol": 1e-10}}
    found = casadi.nlpsol("solver", "ipopt", problem.nlp, quiet)(
        p=parameters, lbx=problem.lbx, ubx=problem.ubx
    )
    assert abs(plan.inputs).max() == 1
    assert float(found["f"]) == pytest.approx(plan.cost, rel=1e-6)
    problem.function.save(path := str(tmp_path / "problem.casadi"))
    np.testing.assert_allclose(
        casadi.Function.load(path)(plan.inputs.ravel(), parameters)[1].full().T, plan.states, atol=1e-12
    )
