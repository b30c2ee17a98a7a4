"""Verdicts on random and known models, and attacks on the constants that they claim."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_models import KINDS, models, random_model, unit_range, within

from rnncert.certify import check_model, prove, verify
from rnncert.certify.counterexample.search import search_orbits
from rnncert.models import Box, GraphBuilder, InputError, cells, rollout, rollout_gradient


def linear(matrix, gain=1.0):
    graph = GraphBuilder(1)
    state = graph.state("linear", "x", len(matrix))
    graph.update(state, graph.affine((matrix, state), (np.full((len(matrix), 1), gain), graph.input)))
    return graph.build(state)


def worst_excess(result, rng, steps):
    """The largest ratio of ‖Δx_k‖ to its bound at k = steps, over pairs improved by gradient ascent."""
    model, box, limits, claim = result.model, result.state_box, result.input_range, result.constants
    starts, inputs = within(box, rng, 2, 24), within(limits, rng, 2, 24, steps)
    # A third of the pairs differ only in the state, and a third only in the input; half are close.
    starts[1, ::2] = starts[0, ::2] + 1e-4 * (starts[1, ::2] - starts[0, ::2])
    inputs[1, ::2] = inputs[0, ::2] + 1e-4 * (inputs[1, ::2] - inputs[0, ::2])
    inputs[1, :8], starts[1, 8:16] = inputs[0, :8], starts[0, 8:16]
    worst = 0.0
    for _ in range(12):
        states = rollout(model, inputs, starts).states
        gap = states[0, :, -1] - states[1, :, -1]
        start_gap, input_gap = (
            np.linalg.norm(starts[0] - starts[1], axis=-1),
            np.linalg.norm(inputs[0] - inputs[1], axis=-1),
        )
        bound = claim.mu * claim.rate**steps * start_gap + claim.gain * input_gap.max(axis=-1)
        worst = max(worst, np.max((np.linalg.norm(gap, axis=-1) - 1e-12) / (bound + 1e-300)))
        pull = np.zeros_like(states)
        pull[0, :, -1], pull[1, :, -1] = gap, -gap
        slope = rollout_gradient(model, inputs, starts, state_cotangent=pull)
        # Turn each difference to its worst direction, and move the pair as a whole uphill.
        turn, push = slope.initial[0], slope.inputs[0]
        starts[0] += 0.1 * np.sign(slope.initial.sum(axis=0))
        inputs[0] += 0.2 * np.sign(slope.inputs.sum(axis=0))
        starts[0], inputs[0] = (
            np.clip(starts[0], box.low, box.high),
            np.clip(inputs[0], limits.low, limits.high),
        )
        starts[1] = starts[0] - start_gap[:, None] * turn / (
            np.linalg.norm(turn, axis=-1, keepdims=True) + 1e-150
        )
        inputs[1] = inputs[0] - input_gap.max(axis=-1)[:, None, None] * np.sign(push)
        starts[1], inputs[1] = (
            np.clip(starts[1], box.low, box.high),
            np.clip(inputs[1], limits.low, limits.high),
        )
    return worst


@settings(max_examples=50)
@given(models(scales=(0.1, 0.3, 0.6, 1.0)), st.integers(0, 2**31))
def test_no_optimised_pair_beats_proved_constants(model, seed):
    result = prove(model, "-1:1")
    if result.verdict == "proved":
        assert max(worst_excess(result, np.random.default_rng(seed), steps) for steps in (1, 3, 25)) <= 1


def test_the_attack_comes_close_where_the_bound_is_tight():
    result = prove(linear([[0.8]]), "-1:1")
    assert result.constants.mu == pytest.approx(1, abs=1e-3)
    assert result.constants.gain == pytest.approx(5, rel=0.05)
    assert 0.98 < worst_excess(result, np.random.default_rng(0), 25) <= 1


@settings(max_examples=20)
@given(models(scales=(0.6, 1.0, 1.5, 3.0), max_units=3))
def test_no_model_is_both_provable_and_refutable(model):
    result = prove(model, "-1:1")
    if result.verdict == "proved":
        found = search_orbits(model, result.input_range, result.state_box)
        assert found.counterexample is None
        assert (found.rate_floor or 0) <= result.lambda_min


@pytest.mark.parametrize("kind", KINDS)
def test_mild_models_of_every_kind_are_proved(kind):
    result = check_model(random_model(kind, scale=0.15), "-1:1")
    assert result.verdict == "proved" and result.passes()
    assert (result.lambda_lower or 0) <= result.lambda_min <= result.constants.rate < 1
    assert verify(result.certificate, result.model).result.constants == result.constants


def test_a_stack_too_large_for_one_metric_is_proved_by_stages(monkeypatch):
    monkeypatch.setattr("rnncert.certify.proof_search._LARGEST_JOINT_STATE", 0)
    result = prove(random_model("stack", scale=0.15), "-1:1")
    assert [stage.blocks for stage in result.certificate.proofs[0].stages] == [[0], [1, 2]]
    assert worst_excess(result, np.random.default_rng(0), 3) <= 1


def test_a_linear_model_gets_its_spectral_radius_and_a_sooner_pair():
    result = check_model(linear([[0.9, 30.0], [0.0, 0.5]]), "-1:1")
    assert result.lambda_lower == pytest.approx(0.9) and result.lambda_min == pytest.approx(0.9, abs=2e-3)
    assert worst_excess(result, np.random.default_rng(0), 4) <= 1


@pytest.mark.parametrize(("rate", "verdict"), [(1 - 1e-9, "proved"), (1.0, "refuted"), (1 + 1e-9, "refuted")])
def test_rates_within_a_billionth_of_one(rate, verdict):
    assert check_model(linear([[rate]]), "-1:1").verdict == verdict


@pytest.mark.parametrize("kind", ["rnn", "gru_after", "lstm", "relu"])
def test_tiny_weights_are_proved_and_huge_ones_never(kind):
    assert check_model(random_model(kind, scale=1e-30), "-1:1").verdict == "proved"
    assert check_model(random_model(kind, scale=1e30), "-1:1").verdict != "proved"


def test_a_saturated_update_gate_is_not_proved():
    graph = GraphBuilder(1)
    frozen, plain = cells.Gate([[0.0]], [[0.0]], [800.0]), cells.Gate([[1.0]], [[0.1]], [0.0])
    model = graph.build(cells.gru(graph, graph.input, frozen, plain, plain, reset_after=True).after)
    assert not check_model(model, "-1:1").passes("statistical")


def test_the_inputs_units_do_not_matter():
    rates = [prove(linear([[0.5, 1.0], [0.0, 0.7]], gain), "-1:1").lambda_min for gain in (1e-9, 1.0, 1e9)]
    assert rates == pytest.approx([0.7] * 3, abs=2e-3)


def test_max_rate_and_a_warm_start():
    model = linear([[0.9, 1.0], [0.0, 0.9]])
    first = prove(model, "-1:1")
    limit = (first.lambda_min + first.constants.rate) / 2
    assert (
        prove(model, "-1:1", max_rate=limit, warm_start=first).constants.rate <= limit < first.constants.rate
    )
    assert prove(random_model("lstm", scale=0.2), "-1:1", warm_start=first).verdict == "proved"


def test_a_state_cover_is_inside_the_claim():
    model, cover = random_model("gru_after", scale=0.2), Box([-1.5] * 3, [1.5] * 3)
    result = prove(model, unit_range(model), state_cover=cover)
    assert result.state_box.contains(cover) and verify(result.certificate, model).holds


@pytest.mark.parametrize(
    ("given_range", "cause"), [(None, "--input-range"), ("1:1", "empty"), ("1:-1", "reversed")]
)
def test_the_range_is_never_guessed(given_range, cause):
    with pytest.raises(InputError, match=cause):
        check_model(random_model("rnn"), given_range)


@pytest.mark.parametrize(("kind", "scale"), [("rnn", 0.6), ("gru_after", 0.5), ("lstm", 0.5), ("rnn", 3.0)])
def test_clarabel_agrees_with_the_gradient_search(kind, scale):
    result = check_model(random_model(kind, units=2, scale=scale), "-1:1", cross_check="clarabel")
    assert result.cross_check.agrees and result.cross_check.feasible == (
        result.method == "small-gain" or scale < 1
    )


def test_the_reference_cases(shared):
    for name, known in json.loads((shared / "cases/expected.json").read_text()).items():
        if name.startswith("ordinary") and known["states"] not in (6, 8):
            continue
        result = check_model(shared / "cases" / name, "-1:1")
        assert result.nu == pytest.approx(known["nu"], rel=1e-4), name
        if name.startswith("unstable"):
            assert result.verdict == "refuted" and verify(result.certificate, result.model).holds, name
            continue
        assert result.lambda_lower >= known["slowest_equilibrium"] - 0.002, name
        if name.startswith("provable"):
            assert result.verdict == "proved", name
            assert known["slowest_equilibrium"] <= result.lambda_min <= known["known_rate"] + 0.002, name
        elif result.verdict != "proved":
            assert result.verdict == "statistical" and result.constants.rate <= result.lambda_lower + 0.03, (
                name
            )


def test_a_large_layer_that_a_norm_bound_settles_is_searched_only_for_a_limit():
    model = random_model("rnn", units=100, scale=0.3)
    plain = prove(model, "-1:1")
    assert plain.method == "norm"
    assert prove(model, "-1:1", max_rate=0.9 * plain.lambda_min).constants.rate <= 0.9 * plain.lambda_min
    assert check_model(model, "-1:1", max_gain=plain.constants.gain).constants.gain < plain.constants.gain


def test_a_large_layer_keeps_evidence_that_still_holds_and_drops_the_rest(monkeypatch):
    monkeypatch.setattr("rnncert.certify.proof_search._POLISHED_STATES", {"quick": 0})
    first = prove(linear([[0.9, 1.0], [0.0, 0.9]]), "-1:1")
    assert prove(first.model, "-1:1", warm_start=first).certificate == first.certificate
    slower = prove(linear([[0.99, 1.0], [0.0, 0.9]]), "-1:1", warm_start=first)
    assert slower.verdict == "proved" and slower.lambda_min >= 0.99
