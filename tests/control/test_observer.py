from dataclasses import replace
from functools import cache

import mpmath
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from random_models import models, random_model, unit_range

from rnncert.certify.published import published_residuals
from rnncert.certify.verdict import prove
from rnncert.control import Observer
from rnncert.control.observer_design import published_observer, small_gain_proof
from rnncert.control.tuning import choose_observer
from rnncert.models import Box, GraphBuilder, cells
from rnncert.models.errors import NotCertified
from rnncert.models.measurement import measured, readout, state_observer
from rnncert.models.simulation import rollout, step
from rnncert.verification.constants import Constants
from rnncert.verification.detector import (
    CorrectionEvidence,
    Detector,
    DisturbanceEvidence,
    GateEvidence,
    OpenLoopEvidence,
    check_detector,
    with_free,
)
from rnncert.verification.evidence import Rejected
from rnncert.verification.invariant import state_box

ANY_CONSTANTS = Constants(mu=2.0, rate=0.9, gain=1.0)


def detector_of(result, evidence):
    return check_detector(evidence, result.model, result.state_box, result.input_range, result.constants)


def points_in(box, rng, count):
    """Half of the coordinates lie on the box's faces."""
    low, high = np.clip([box.low, box.high], -5, 5)
    return np.clip(rng.uniform(1.5 * low - 0.5 * high, 1.5 * high - 0.5 * low, (count, len(low))), low, high)


@given(models(scales=(0.3,)), st.integers(0, 1000))
def test_the_newest_output_is_the_readout_of_the_next_state(model, seed):
    rng = np.random.default_rng(seed)
    state, inputs = rng.normal(size=model.state_size), rng.normal(size=model.input_size)
    following, newest = step(measured(model), state, inputs)
    outputs = rollout(model, [inputs, inputs], state).outputs
    np.testing.assert_allclose(newest, outputs[0 if model.feedthrough else 1], atol=1e-14)
    np.testing.assert_allclose(step(readout(model), following, inputs)[1], newest, atol=1e-14)


@settings(max_examples=10)
@given(models(scales=(0.1, 0.3), max_units=3), st.sampled_from([0.2, 1.0]), st.integers(0, 1000))
def test_a_corrected_and_projected_estimate_contracts_at_every_step(model, weight, seed):
    result, rng = prove(model, "-1:1"), np.random.default_rng(seed)
    assume(result.verdict == "proved")
    detector = detector_of(result, choose_observer(result, "auto", weight))
    assume(detector.metric is not None)
    for state, guess in points_in(result.state_box, rng, 60).reshape(30, 2, -1):
        inputs = points_in(result.input_range, rng, 1)[0]
        following, newest = step(measured(model), state, inputs)
        estimate = Observer(detector, guess).update(inputs, newest)
        before, after = (np.linalg.norm(detector.metric @ e) for e in (guess - state, estimate - following))
        assert result.state_box.contains(estimate)
        assert after <= detector.rate * before + 1e-9 * np.linalg.norm(detector.metric)


@given(models(["gru_before", "gru_after", "hard_gru", "lstm"], (0.1, 0.3, 0.6), 2), st.integers(0, 1000))
def test_no_pair_of_states_beats_the_bound_for_gate_gains(model, seed):
    rng, inputs = np.random.default_rng(seed), unit_range(model)
    box, best = state_box(model, inputs), published_observer(model, inputs)
    gains = {s: (np.array(g) + 0.3 * rng.normal(size=np.shape(g))).tolist() for s, g in best.gains.items()}
    try:
        detector = check_detector(GateEvidence(gains=gains), model, box, inputs, ANY_CONSTANTS)
    except Rejected:
        assume(False)
    states, applied = points_in(box, rng, 4000), points_in(inputs, rng, 4000)
    guesses = np.clip(
        states + 10 ** rng.uniform(-3, 0.5, (4000, 1)) * rng.choice([-1, 1], states.shape), box.low, box.high
    )
    seen = np.hstack([applied, step(readout(model), states, applied)[1]])
    errors = step(detector.graph, guesses, seen)[0] - step(model, states, applied)[0]
    assert (abs(errors).max(axis=1) <= detector.rate * abs(guesses - states).max(axis=1) + 1e-14).all()


@pytest.mark.parametrize("kind", ["gru_before", "gru_after"])
def test_the_convex_program_beats_the_published_rate_of_the_model(kind):
    model = random_model(kind, seed=1, scale=0.15, outputs=2)
    inputs = unit_range(model)
    box = state_box(model, inputs)
    (layer,) = published_residuals(model, inputs, box)
    tuned, untuned = (
        check_detector(evidence, model, box, inputs, ANY_CONSTANTS).rate
        for evidence in (published_observer(model, inputs), GateEvidence(gains={}))
    )
    assert layer.passed
    assert tuned < untuned <= layer.rate


@given(models(scales=(0.1, 0.3), max_units=3), st.sampled_from([0.05, 0.5, 1.0]), st.integers(0, 1000))
def test_the_disturbance_estimate_keeps_its_bound(model, weight, seed):
    result, rng = prove(model, "-1:1"), np.random.default_rng(seed)
    assume(result.verdict == "proved")
    detector = detector_of(result, DisturbanceEvidence(weight=weight))
    (state, guess), offset = points_in(result.state_box, rng, 2), 0.1 * rng.normal(size=model.output_size)
    observer = Observer(detector, np.append(guess, 0 * offset))
    bound = detector.mu * np.linalg.norm(np.append(guess - state, offset))
    for inputs in points_in(result.input_range, rng, 30):
        state, newest = step(measured(model), state, inputs)
        bound *= detector.rate
        assert (
            np.linalg.norm(observer.update(inputs, newest + offset) - np.append(state, offset))
            <= bound + 1e-12
        )


def test_correction_forgets_faster_than_the_model():
    result = prove(random_model("gru_after", units=2, outputs=2), "-1:1")
    assert detector_of(result, choose_observer(result, "auto", 0.8)).rate < 0.5 * result.constants.rate


def test_an_nnarx_takes_its_state_from_the_measurements():
    model = random_model("nnarx", scale=0.3)
    result, inputs = prove(model, "-1:1"), np.random.default_rng(0).uniform(-1, 1, (2, 1))
    observer = Observer(detector_of(result, choose_observer(result, "auto")), result.state_box.high)
    states, outputs = rollout(model, inputs)
    for applied, newest in zip(inputs, outputs, strict=True):
        observer.update(applied, newest)
    np.testing.assert_allclose(observer.estimate, states[-1], atol=1e-12)


def test_a_head_that_reads_an_older_state_gets_no_correction():
    graph = GraphBuilder(1)
    hidden = cells.elman(graph, graph.input, cells.Gate([[1.0]], [[0.5]], [0.0]))
    result = prove(graph.build(graph.add(hidden.before, hidden.after)), "-1:1")
    assert choose_observer(result, "auto", 0.5) == OpenLoopEvidence()
    with pytest.raises(NotCertified, match="No small-gain observer"):
        choose_observer(result, "small-gain", 0.5)


def test_a_gain_that_its_proof_does_not_cover_is_rejected():
    result = prove(random_model("gru_after"), "-1:1")
    evidence = choose_observer(result, "small-gain", 0.5)
    with pytest.raises(Rejected, match="does not hold"):
        detector_of(result, evidence.model_copy(update={"gain": (-np.array(evidence.gain)).tolist()}))
    for weight in (0.0, 2.5):
        with pytest.raises(Rejected, match="weight"):
            detector_of(result, DisturbanceEvidence(weight=weight))


@given(st.integers(0, 1000))
def test_the_projection_brings_no_state_of_the_box_further_away(seed):
    rng, model = np.random.default_rng(seed), random_model("rnn")
    box, metric = (
        Box(-np.ones(3), np.array([1.0, 0.5, np.inf])),
        rng.normal(size=(3, 3)) * [[1.0], [0.1], [0.01]],
    )
    outside, states = 3 * rng.normal(size=3), points_in(box, rng, 500)
    inside = Observer(Detector(model, box, 1.0, 0.5, metric), outside).estimate
    before, after = (np.linalg.norm((point - states) @ metric.T, axis=1) for point in (outside, inside))
    assert box.contains(inside)
    assert (after <= before + 1e-12).all()


def proved_linear(dynamics, head):
    graph = GraphBuilder(1)
    state = graph.state("linear", "x", 2)
    graph.update(state, graph.affine((dynamics, state), ([[1.0], [1.0]], graph.input)))
    return prove(graph.build(graph.affine((head, state))), "-1:1")


@pytest.mark.parametrize(
    ("dynamics", "head", "weight", "readings"),
    [
        ([[0.6, -0.7], [0.7, 0.6]], [[1, 0], [1, 0.05]], None, [[np.nan, 0.0]]),
        ([[-0.152, -0.993], [0.807, -1.183]], [[-0.713, 0.621]], 1.0, [[np.nan], [np.nan], [0.0]]),
    ],
    ids=["a dead sensor", "a slow sensor"],
)
def test_the_error_shrinks_with_gaps_in_the_measurements(dynamics, head, weight, readings):
    result = proved_linear(dynamics, head)
    observer = Observer(detector_of(result, choose_observer(result, "small-gain", weight)), [1.0, -1.0])
    estimates = [observer.estimate] + [observer.update([0.0], reading) for reading in readings * 40]
    assert (np.diff(np.linalg.norm(estimates @ observer.detector.metric.T, axis=1)) < 0).all()


def test_an_observer_that_shares_no_metric_with_its_model_waits_after_a_gap():
    # Each is stable, but one correction after each gap multiplies the error by more than 1.
    result, gain = proved_linear([[-0.1, 1.1], [-0.4, 1.0]], [[1.0, 0.0]]), np.array([[0.0], [1.8]])
    graph = state_observer(result.model, gain)
    proof = small_gain_proof(graph, result.state_box, with_free(result.input_range, 1))
    evidence = CorrectionEvidence(gain=gain.tolist(), proof=proof)
    detector = detector_of(result, evidence)

    def last_error(detector):
        observer = Observer(detector, [0.1, 0.1])
        return abs([observer.update([0.0], [reading]) for reading in [0.0, np.nan] * 100][-1]).max()

    assert last_error(detector) < 1e-6 < 0.1 < last_error(replace(detector, pause=0))
    borrowed = choose_observer(result, "small-gain").uncorrected
    with pytest.raises(Rejected, match="does not hold"):
        detector_of(result, evidence.model_copy(update={"uncorrected": borrowed}))


@cache
def observers_that_must_pause():
    """Neither shows that the model, whose step stretches the max norm, contracts in the observer's norm."""
    result, gain = proved_linear([[0.0, 1.5], [0.0, 0.0]], [[0.0, 1.0]]), [[1.5], [0.0]]
    by_gates = GateEvidence(gains={result.model.states[0].next: gain})
    by_state = choose_observer(result, "small-gain").model_copy(update={"uncorrected": None})
    return result, (by_gates, by_state)


@given(st.floats(1, 1e6), st.floats(1e-3, 1 - 1e-9))
def test_a_pause_pays_for_both_overshoots_and_still_contracts(mu, rate):
    result, observers = observers_that_must_pause()
    for evidence in observers:
        constants = Constants(mu, rate, 1.0)
        detector = check_detector(evidence, result.model, result.state_box, result.input_range, constants)
        with mpmath.workdps(50):
            assert mpmath.mpf(detector.mu) * mu * mpmath.sqrt(rate) ** detector.pause <= 1
