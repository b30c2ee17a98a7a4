import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from random_models import KINDS, PLAIN_KINDS, models, random_model, unit_range

from rnncert.certify.norm_search import propose_norms
from rnncert.certify.published import published_residuals
from rnncert.models import GraphBuilder, cells
from rnncert.models.simulation import linearise
from rnncert.verification.constants import settling_time
from rnncert.verification.evidence import Rejected
from rnncert.verification.invariant import state_box
from rnncert.verification.norm_bound import NormEvidence, check_norm


def boxes(model):
    return state_box(model, unit_range(model)), unit_range(model)


def distance(evidence, model, differences):
    weights = np.array(evidence.weights)
    if evidence.norm == "max":
        return np.abs(differences / weights).max(axis=-1)
    if evidence.norm == "blocks":
        weights = np.repeat(weights, [len(block.initial) for block in model.states])
    return np.linalg.norm(differences * weights, axis=-1)


def worst_directions(evidence, model, jacobians):
    """For each Jacobian, the difference that it stretches most in the evidence's norm."""
    scale = distance(evidence, model, np.eye(model.state_size))
    scaled = scale[:, None] * jacobians / scale
    if evidence.norm == "max":
        rows = np.abs(scaled).sum(axis=2).argmax(axis=1)
        return np.where(scaled[np.arange(len(rows)), rows] < 0, -1.0, 1.0) / scale
    return np.linalg.svd(scaled)[2][:, 0] / scale


@settings(max_examples=80)
@given(
    models(KINDS, scales=(0.05, 0.2, 0.4, 0.7)),
    st.sampled_from(["max", "blocks", "delay"]),
    st.integers(0, 99),
)
def test_no_sampled_jacobian_beats_an_accepted_contraction(model, norm, seed):
    generator, (box, inputs) = np.random.default_rng(seed), boxes(model)
    count = len(model.states) if norm == "blocks" else model.state_size
    guess = NormEvidence(norm=norm, weights=np.exp(0.3 * generator.normal(size=count)).tolist())
    low, high = np.clip([box.low, box.high], -5, 5)
    states = np.clip(
        generator.uniform(1.5 * low - high / 2, 1.5 * high - low / 2, (300, len(low))), low, high
    )
    local = linearise(model, states, np.clip(2 * inputs.sample(generator, 300), -1, 1))
    for evidence in (guess, *propose_norms(model, inputs, box)):
        try:
            found = check_norm(evidence, model, box, inputs)
        except Rejected:
            assert evidence is guess
            continue
        directions = worst_directions(evidence, model, local.a)
        before = distance(evidence, model, directions)
        after = distance(evidence, model, (local.a @ directions[..., None])[..., 0])
        assert np.all(after <= found.rate * before + 1e-12)
        assert np.all(distance(evidence, model, local.b.mT) <= found.gain + 1e-12)
        lengths = np.linalg.norm(directions, axis=-1)
        assert np.all(found.lower * lengths <= before + 1e-12)
        assert np.all(before <= found.upper * lengths + 1e-12)


@settings(max_examples=80)
@given(models([*PLAIN_KINDS, "relu"], scales=(0.02, 0.1, 0.2, 0.3, 0.5), max_units=5))
def test_a_negative_nu_is_accepted_with_constants_no_worse_than_published(model):
    box, inputs = boxes(model)
    (layer,) = published_residuals(model, inputs, box)
    assume(layer.nu < -1e-4)
    found = [check_norm(evidence, model, box, inputs) for evidence in propose_norms(model, inputs, box)]
    assert found[-1].rate <= layer.rate + 1e-5
    soonest = settling_time(found[0].upper / found[0].lower, found[0].rate)
    assert soonest <= settling_time(layer.mu, layer.rate) * 1.001


@pytest.mark.parametrize("lags", [1, 2, 5])
def test_an_nnarx_is_accepted_up_to_the_edge_of_its_condition(lags):
    """Orthogonal columns for the lags, so that norms taken lag by lag would be √N too large."""
    graph = GraphBuilder(1)
    first = np.hstack([np.eye(lags), np.ones((lags, 1))])
    last = 0.999 * np.ones((1, lags)) / lags
    hidden = cells.nnarx(
        graph, graph.input, [cells.Dense(first), cells.Dense(last)], output_lags=lags, input_lags=1
    )
    model = graph.build(hidden.before)
    box, inputs = boxes(model)
    (layer,) = published_residuals(model, inputs, box)
    evidence = NormEvidence(norm="delay", weights=np.sqrt(np.arange(lags, 0, -1)).tolist())
    assert -1e-2 < layer.nu < 0
    assert check_norm(evidence, model, box, inputs).rate == pytest.approx(layer.rate, abs=1e-9)


@pytest.mark.parametrize("norm", ["max", "blocks", "delay"])
@pytest.mark.parametrize(("weight", "accepted"), [(1 - 1e-9, True), (1.0, False), (-1.0, False)])
def test_the_edge_of_a_scalar_cell_is_sharp(norm, weight, accepted):
    graph = GraphBuilder(1)
    model = graph.build(cells.elman(graph, graph.input, cells.Gate([[1.0]], [[weight]], [0.0])).after)
    if accepted:
        assert weight <= check_norm(NormEvidence(norm=norm, weights=[3.0]), model, *boxes(model)).rate < 1
    else:
        with pytest.raises(Rejected, match="not below 1"):
            check_norm(NormEvidence(norm=norm, weights=[3.0]), model, *boxes(model))


@pytest.mark.parametrize("norm", ["max", "blocks"])
def test_an_update_gate_that_reads_the_state_counts(norm):
    graph, idle = GraphBuilder(1), cells.Gate([[3.0]], [[0.0]], [0.0])
    update = cells.Gate([[0.0]], [[0.4]], [0.0])
    model = graph.build(cells.gru(graph, graph.input, update, idle, idle, reset_after=True).after)
    steepest = linearise(model, [0.99], [-1.0]).a.item()
    assert steepest <= check_norm(NormEvidence(norm=norm, weights=[1.0]), model, *boxes(model)).rate < 0.81


@pytest.mark.parametrize("weights", [[1.0, 1.0], [1.0, -1.0, 1.0], [0.0, 1.0, 1.0]])
def test_malformed_weights_are_rejected(weights):
    model = random_model("rnn", scale=0.1)
    with pytest.raises(Rejected, match="weights"):
        check_norm(NormEvidence(norm="max", weights=weights), model, *boxes(model))
