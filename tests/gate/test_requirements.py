import numpy as np
import pytest
from gate_models import elman, measurements, model_that_is, statuses
from hypothesis import given
from hypothesis import strategies as st
from random_models import random_model

from rnncert.certify.accuracy import measure_accuracy, read_measurements
from rnncert.certify.gate.checking import check
from rnncert.certify.gate.figures import at_least, at_most, percent, rate_text
from rnncert.models import Box, InputError
from rnncert.models.box import parse_range

PROVED = model_that_is("proved")
HALF = elman([[1.0]], [[0.5]])


def checked(model=HALF, input_range="-1:1", **settings):
    return check(model, input_range, **settings).models[0]


def finding(model_check, name):
    return next(found for found in model_check.findings if found.id == name)


def test_limits_on_the_constants_have_margins():
    gain = checked().result.constants.gain
    loose, tight = checked(max_lambda=0.6, max_gain=gain), checked(max_lambda=0.4, max_gain=0.99 * gain)
    assert loose.passed
    assert finding(loose, "max-lambda").margin == pytest.approx(0.1, abs=0.01)
    assert statuses(tight) == {"stability": "passed", "max-lambda": "failed", "max-gain": "failed"}
    assert finding(tight, "max-gain").margin < 0


def test_a_limit_between_the_smallest_and_the_usual_rate_is_met():
    usual = check(PROVED, "-1:1").result
    assert usual.lambda_min < usual.constants.rate
    assert check(PROVED, "-1:1", max_lambda=(usual.lambda_min + usual.constants.rate) / 2)


def test_statistical_constants_count_only_when_allowed():
    settings = {"max_lambda": 1, "nmpc_q": 1, "nmpc_r": 1, "nmpc_s": 2}
    model = model_that_is("statistical")
    assert set(statuses(checked(model, **settings)).values()) == {"failed"}
    assert set(statuses(checked(model, require="statistical", **settings)).values()) == {"passed"}


def test_a_refuted_model_meets_no_limit():
    found = checked(
        model_that_is("refuted"), require="statistical", max_gain=1e9, nmpc_q=1, nmpc_r=1, nmpc_s=2
    )
    assert statuses(found) == {"stability": "failed", "max-gain": "failed", "nmpc-design": "failed"}


def test_a_narrower_claim_passes_no_gate():
    result = check(model_that_is("statistical"), "-1:1", around=0)
    assert result.result.around.share < 1
    assert (result.verdict, result.exit_code) == ("statistical", 1)


def test_the_cross_check_is_reported():
    assert statuses(checked(cross_check=True))["cross-check"] == "reported"


def test_the_nmpc_tail_is_held_to_its_minimum():
    weights = {"nmpc_q": 1, "nmpc_r": [1], "nmpc_s": 1.001 * np.eye(1)}
    least = checked(**weights).design.m_min
    assert finding(checked(**weights, nmpc_m=least), "nmpc-design").status == "passed"
    short = finding(checked(**weights, nmpc_m=least - 1), "nmpc-design")
    assert (short.status, short.margin) == ("failed", -1)


def test_safe_outputs_by_proof_by_sampling_and_violated():
    proof = checked(PROVED, safe_outputs="-100:inf")
    assert proof.passed
    attained, guaranteed = proof.reach.attained.high[0], proof.reach.guaranteed.high[0]
    between = (-100, (attained + guaranteed) / 2)
    assert statuses(checked(PROVED, safe_outputs=between))["safe-outputs"] == "failed"
    assert checked(PROVED, safe_outputs=between, require_safety="statistical").passed
    unsafe = checked(PROVED, safe_outputs=(-100, attained - 0.01), require="statistical")
    assert not unsafe.passed
    assert finding(unsafe, "safe-outputs").margin == pytest.approx(-0.01, abs=1e-3)


def test_a_network_of_zeros_is_stable_but_does_not_fit():
    data, zeros = measurements(HALF), elman([[0.0]], [[0.0]])
    assert statuses(checked(zeros, data=data))["fit"] == "warning"
    found = checked(zeros, data=data, min_fit=50)
    assert (found.verdict, found.status) == ("proved", "failed")
    assert checked(HALF, data=data, min_fit=85).passed
    assert not checked(HALF, data=data, min_fit=95).passed


def test_fit_and_rmse_against_a_plain_loop():
    data = measurements(HALF)
    data["y"][:7] = 1e3
    state, predicted = 0.0, []
    for value in data["u"]:
        predicted.append(state := np.tanh(value + 0.5 * state))
    measured, error = data["y"][7:], (data["y"] - predicted)[7:]
    # Each experiment starts afresh and has a washout of its own.
    (output,) = checked(data=[data, data], washout=7).accuracy.outputs
    assert output.rmse == pytest.approx(np.sqrt(np.mean(error**2)))
    assert output.fit == pytest.approx(
        100 * (1 - np.linalg.norm(error) / np.linalg.norm(measured - measured.mean()))
    )


def test_each_output_has_its_own_least_fit():
    model = elman([[1.0], [0.0]], np.zeros((2, 2)))
    inputs = np.sin(np.arange(100.0))
    data = {"u": inputs, "y1": np.tanh(inputs), "y2": inputs}
    assert finding(checked(model, data=data, min_fit=[99, 2]), "fit").margin == pytest.approx(-2, abs=0.1)


def test_constant_or_overflowing_outputs_have_no_fit():
    data = measurements(HALF) | {"y": np.zeros(300)}
    assert statuses(checked(data=data, min_fit=10))["fit"] == "failed"
    wild = random_model("relu", units=4, scale=1e6, seed=1)
    accuracy = measure_accuracy(wild, read_measurements(data, wild, None, None), parse_range("-1:1", 1))
    assert accuracy.outputs[0].rmse is None


def test_data_against_the_range():
    data = {"u": np.array([0.0, 0.5, 1.0, 3.0] * 5)}
    found = checked(data=data, inputs="u")
    (signal,) = found.accuracy.inputs
    assert (signal.inside, signal.coverage, signal.visited) == (75, 50, 15)
    assert statuses(found) == {"stability": "passed", "data-inside": "warning", "data-coverage": "reported"}
    strict = statuses(checked(data=data, inputs="u", min_inside=100, min_coverage=50))
    assert (strict["data-inside"], strict["data-coverage"]) == ("failed", "passed")


def test_the_range_comes_from_the_argument_then_the_metadata_then_the_data():
    data, described = measurements(HALF), HALF.with_info(input_range=Box([-2.0], [2.0]))
    cases = [
        checked(described, "0:1", data=data),
        checked(described, None, data=data),
        checked(HALF, None, data=data),
    ]
    assert [(case.range_source, case.result.input_range.pairs()[0]) for case in cases] == [
        ("argument", (0, 1)),
        ("metadata", (-2, 2)),
        ("data", (data["u"].min(), data["u"].max())),
    ]


def test_another_sample_time_is_a_warning():
    data = {"time": 2.0 * np.arange(300)} | measurements(HALF)
    assert statuses(checked(HALF.with_info(sample_time=1.0), data=data))["sample-time"] == "warning"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": {"a": np.ones(9)}}, "Name the columns with --inputs"),
        ({"data": measurements(HALF), "inputs": "u,y"}, "has 1 input"),
        ({"data": measurements(HALF), "inputs": "u", "min_fit": 80}, "needs the measured outputs"),
        ({"data": measurements(HALF), "min_fit": [80, 80]}, "has 2 values"),
        ({"data": measurements(HALF), "washout": 299}, "leaves too little"),
        ({"data": {"u": np.ones(9)}, "inputs": "u", "input_range": None}, "constant in the data"),
        ({"safe_outputs": "0:1,0:1"}, "has 2 intervals"),
        ({"nmpc_q": [1, 2], "nmpc_r": 1, "nmpc_s": 3}, "has 1 state[.]"),
        ({"max_lamda": 0.9}, "Did you mean `max_lambda`"),
    ],
)
def test_settings_that_do_not_suit_the_model(settings, message):
    with pytest.raises(InputError, match=message):
        checked(**settings)


@given(st.floats(-1e300, 1e300) | st.floats(0.9, 1, exclude_max=True))
def test_printed_bounds_are_still_bounds(value):
    assert float(at_least(value)) <= value <= float(at_most(value))
    assert value <= float(rate_text(value))
    assert value >= 1 or float(rate_text(value)) < 1


def test_nearly_all_is_not_printed_as_all():
    assert (percent(99.99), percent(100), rate_text(0.99996)) == ("99.9%", "100%", "0.99996")
