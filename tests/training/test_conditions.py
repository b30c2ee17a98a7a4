import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from random_models import KINDS, models, random_model, unit_range

from rnncert.certify.published import published_residuals
from rnncert.models import Box, InputError
from rnncert.models.weights import weight_vector, with_weights
from rnncert.training import Architecture, SmallGainCondition, tracing, untrained
from rnncert.training.conditions import CLEARANCE, barrier, holds, settled
from rnncert.training.nu_condition import NuCondition
from rnncert.training.traced_intervals import traced_state_box, with_traced_weights
from rnncert.training.tracing import Recording, Traced
from rnncert.verification.channels import small_gain_form
from rnncert.verification.interval import Interval
from rnncert.verification.invariant import state_box
from rnncert.verification.small_gain import check_small_gain

# The state of the other two is bounded only by growing a box, or not at all.
TRAINABLE = [kind for kind in KINDS if kind not in ("peephole_lstm", "softsign_elu")]
UNIT = Box([-1.0], [1.0])


def recorded_box(model, weights):
    def ends(traced):
        box = traced_state_box(with_traced_weights(model, traced), unit_range(model))
        return Traced.concatenate([box.low, box.high])

    return Box(*np.split(Recording(ends, weight_vector(model))(weights)[0], 2))


def assert_gradient_is_right(condition, weights, variables):
    generator = np.random.default_rng(0)
    _, by_weights, by_variables = barrier(condition, weights, variables, 0.1, 10.0)
    for share in (0.0, 1.0):
        dw = 1e-6 * share * generator.normal(size=len(weights))
        dv = 1e-6 * (1 - share) * generator.normal(size=len(variables))
        ahead, behind = (
            barrier(condition, weights + s * dw, variables + s * dv, 0.1, 10.0)[0] for s in (1, -1)
        )
        assert (ahead - behind) / 2 == pytest.approx(by_weights @ dw + by_variables @ dv, rel=1e-4)


@pytest.mark.parametrize("kind", TRAINABLE)
def test_the_recording_is_the_certifiers_matrix_at_other_weights(kind):
    recorded, other = (random_model(kind, seed, scale=0.3) for seed in (0, 1))
    model = with_weights(recorded, weight_vector(other))
    matrix = SmallGainCondition(recorded, UNIT).form(weight_vector(model))[0]
    rigorous = small_gain_form(model, Interval.of(state_box(model, UNIT)), Interval.of(UNIT)).matrix
    np.testing.assert_allclose(matrix, rigorous.low, atol=0.05)


@pytest.mark.parametrize("kind", TRAINABLE)
@pytest.mark.parametrize("max_gain", [None, 5.0])
def test_the_small_gain_gradient_matches_differences(kind, max_gain):
    model = random_model(kind, scale=0.4, units=2)
    condition = SmallGainCondition(model, UNIT, max_gain=max_gain)
    variables = condition.start + 0.1 * np.random.default_rng(1).normal(size=len(condition.start))
    assert_gradient_is_right(condition, weight_vector(model), variables)


def test_the_recording_stays_close_for_a_wide_layer():
    model = untrained(Architecture("gru", (64,)), UNIT, UNIT)
    matrix = SmallGainCondition(model, UNIT).form(weight_vector(model))[0]
    rigorous = small_gain_form(model, Interval.of(state_box(model, UNIT)), Interval.of(UNIT)).matrix
    np.testing.assert_allclose(matrix, rigorous.low, atol=0.06)


def test_a_long_delay_line_is_recorded_in_linear_memory():
    short, long = (untrained(Architecture("nnarx", (8,), lags), UNIT, UNIT) for lags in (8, 24))
    sizes = [len(SmallGainCondition(model, UNIT).form._memory) for model in (short, long)]
    assert sizes[1] < 4 * sizes[0]


def test_a_stack_is_recorded_in_blocks_with_the_same_result(monkeypatch):
    model = untrained(Architecture("gru", (12, 12, 12)), UNIT, UNIT)
    weights, found = 1.5 * weight_vector(model), []
    for limit in (100, np.inf):
        monkeypatch.setattr(tracing, "_MOST_SCALAR_PRODUCTS", limit)
        recording = SmallGainCondition(model, UNIT).form
        matrix, pull_back = recording(weights)
        found.append((len(recording._memory), matrix, pull_back(np.cos(matrix))))
    (small, *blocks), (large, *scalars) = found
    assert small < 0.7 * large
    for ours, theirs in zip(blocks, scalars, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("knee", [1e-4, 0.9])
def test_pivots_stand_for_the_gaps_only_where_the_barrier_cannot_tell(knee):
    model = random_model("gru_after", scale=0.3)
    condition, weights = SmallGainCondition(model, UNIT), weight_vector(model)
    variables = settled(condition, weights, condition.start)
    exact, quick = (condition.residuals(weights, variables, k) for k in (np.inf, knee))
    gaps = [-CLEARANCE - found.values for found in (exact, quick)]
    assert np.array_equal(*gaps) == (gaps[0].min() < knee) == (knee == 0.9)
    assert np.log(gaps[1]).sum() == pytest.approx(np.log(gaps[0]).sum())
    for ours, theirs in zip(quick.pull_back(1 / gaps[1]), exact.pull_back(1 / gaps[0]), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-8)


@settings(max_examples=12)
@given(models(TRAINABLE, max_units=2), st.floats(0.2, 2.0))
def test_the_recorded_box_holds_the_certifiers(model, factor):
    weights = factor * weight_vector(model)
    box, canonical = recorded_box(model, weights), state_box(with_weights(model, weights), unit_range(model))
    slack = 1e-3 * (1 + np.nan_to_num(canonical.radius, posinf=0))
    assert Box(box.low - slack, box.high + slack).contains(canonical)


@settings(max_examples=12)
@given(models(["rnn", "gru_after", "lstm", "nnarx"], scales=(0.1, 0.3, 0.6), max_units=2))
def test_the_checker_accepts_what_the_condition_accepts(model):
    box, weights = unit_range(model), weight_vector(model)
    condition = SmallGainCondition(model, box)
    variables = settled(condition, weights, condition.start)
    assume(holds(condition, weights, variables))
    evidence = condition.evidence(variables)
    shown = check_small_gain(evidence, model, recorded_box(model, weights), box)
    assert shown.gain / shown.lower / np.sqrt(1 - shown.rate**2) <= np.exp(variables[-1] + 1e-9)
    assert holds(condition, weights, condition.variables_of(evidence))


def test_an_unbounded_derivative_is_refused():
    with pytest.raises(InputError, match="unbounded state"):
        SmallGainCondition(random_model("softsign_elu"), UNIT)


@pytest.mark.parametrize("cell", ["gru", "lstm", "rnn", "nnarx"])
def test_the_nu_condition_bounds_the_published_residual(cell):
    model = untrained(Architecture(cell, (3,)), UNIT, UNIT)
    condition, weights = NuCondition(model), weight_vector(model)
    assert_gradient_is_right(condition, weights, condition.start)
    (layer,) = published_residuals(model, UNIT, state_box(model, UNIT))
    assert holds(condition, 0.5 * weights, settled(condition, 0.5 * weights, condition.start))
    assert not holds(condition, 30 * weights, settled(condition, 30 * weights, condition.start))
    assert condition.residuals(weights, condition.start).values.max() >= layer.nu
