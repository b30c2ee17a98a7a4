"""The checkers on hand-made evidence, for models whose true constants are known and attained."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnncert.models import Box, GraphBuilder, ReadOptions, rollout
from rnncert.models.functions import SIGMOID, TANH
from rnncert.verification.certificate import Proof, StageProof
from rnncert.verification.channels import SmallGainForm
from rnncert.verification.checker import (
    issue_local,
    issue_proof,
    issue_refutation,
    verify_certificate,
    verify_local,
)
from rnncert.verification.constant_metric import constant_metrics
from rnncert.verification.constants import Cascade, Constants
from rnncert.verification.contraction import Contraction
from rnncert.verification.evidence import Rejected
from rnncert.verification.interval import Interval
from rnncert.verification.invariant import state_box
from rnncert.verification.local import LocalEvidence, Neighbourhood, check_local
from rnncert.verification.matrices import approximate_inverse, eigenvalue_upper, singular_lower
from rnncert.verification.norm_bound import NormEvidence, check_norm
from rnncert.verification.orbit import Orbit
from rnncert.verification.persistence import PersistentDifference
from rnncert.verification.proofs import ProofChecker
from rnncert.verification.small_gain import SmallGainEvidence, check_form

UNIT = Box([-1.0], [1.0])


def network(matrix, gains, function=None, initial=0.0):
    """x⁺ = function(matrix x + gains u), with one block for each state."""
    graph = GraphBuilder(np.size(gains[0]))
    states = [graph.state(f"layer{i}", "x", 1, [initial]) for i in range(len(matrix))]
    for state, row, gain in zip(states, matrix, gains, strict=True):
        terms = [([[weight]], source) for weight, source in zip(row, states, strict=True) if weight]
        total = graph.affine(*terms, (np.atleast_2d(gain), graph.input))
        graph.update(state, graph.activation(function, total) if function else total)
    return graph.build(None)


def proved(model, groups, box=None, weight=2.0):
    checker = ProofChecker(model, UNIT, state_box(model, UNIT) if box is None else box)
    stages = [
        StageProof(blocks=group, evidence=NormEvidence(norm="blocks", weights=[weight] * len(group)))
        for group in groups
    ]
    return issue_proof(checker, [Proof(stages=stages)], ReadOptions())


def scalar_evidence(rate, gain, metric=1.0):
    return SmallGainEvidence(metric=[[metric]], multipliers=[], rate=rate, gain=gain)


@given(st.integers(0, 2**31))
def test_the_small_gain_inequality_is_sharp(seed):
    rng = np.random.default_rng(seed)
    metric, multipliers, scaled = rng.normal(size=(2, 2)), rng.uniform(0.1, 9, 3), rng.normal(size=(5, 7))
    left, right = np.diag([0, 0, *multipliers]), np.diag([0, 0, *multipliers, 3, 3])
    left[:2, :2], right[:2, :2] = metric, 0.6 * metric
    edge = np.linalg.solve(left, scaled / np.linalg.norm(scaled, 2)) @ right
    evidence = SmallGainEvidence(metric=metric.tolist(), multipliers=multipliers.tolist(), rate=0.6, gain=3)
    found = check_form(evidence, SmallGainForm(Interval.of(edge * (1 - 1e-7)), (3,)))
    assert [found.upper, found.lower] == pytest.approx(np.linalg.svd(metric, compute_uv=False))
    with pytest.raises(Rejected, match="does not hold"):
        check_form(evidence, SmallGainForm(Interval.of(edge * (1 + 1e-7)), (3,)))


@pytest.mark.parametrize(("rate", "gain"), [(1.0, 9.0), (3.0, 9.0), (-0.9, 9.0), (0.9, -9.0)])
def test_numbers_that_pass_the_inequality_but_mean_nothing(rate, gain):
    with pytest.raises(Rejected):
        check_form(scalar_evidence(rate, gain), SmallGainForm(Interval.of([[0.5, 1.0]]), ()))


def test_wrong_proposals_from_lapack_prove_nothing(monkeypatch):
    invert, decompose = np.linalg.inv, np.linalg.eigh
    monkeypatch.setattr(np.linalg, "inv", lambda matrix: invert(matrix) / 2)
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: decompose(matrix / 2))
    assert singular_lower(np.diag([2.0, 3.0])) <= 2 and eigenvalue_upper(np.diag([2.0, 3.0])) >= 3
    with pytest.raises(Rejected):
        check_form(scalar_evidence(0.9, 100.0), SmallGainForm(Interval.of([[1.2, 1.0]]), ()))
    near = Neighbourhood(network([[0.5]], [1.0]), np.zeros(1), np.zeros(1), np.eye(1), 1.0, UNIT)
    assert near.departures.ranges[1].contains(np.array([1.0]))


def test_the_defect_of_an_inverse_counts_along_columns_too(monkeypatch):
    wrong = np.eye(9)
    wrong[:, 0] -= 0.2
    monkeypatch.setattr(np.linalg, "inv", lambda matrix: wrong)
    assert approximate_inverse(np.eye(9))[1] <= np.linalg.norm(wrong, -2)


@pytest.mark.parametrize(
    ("matrix", "gains", "groups"),
    [
        ([[0.5, 0], [3, 0.8]], [1, 2], [[0], [1]]),
        ([[0.8, 3], [0, 0.5]], [0, 1], [[1], [0]]),
        ([[0.9, 0, 0], [2, 0.1, 0], [1, 4, 0.5]], [1, 1, 1], [[0], [1], [2]]),
        ([[0.5, 0.1, 0], [0.1, 0.5, 0], [9, 9, 0.01]], [1, 1, 0], [[1, 0], [2]]),
    ],
)
def test_the_constants_of_a_stack_cover_its_worst_responses(matrix, gains, groups):
    model, matrix = network(matrix, gains), np.array(matrix)
    claim = proved(model, groups).constants
    overshoot = max(np.linalg.norm(np.linalg.matrix_power(matrix / claim.rate, k), 2) for k in range(100))
    steady = np.linalg.norm(rollout(model, np.ones((400, 1))).states[-1])
    assert overshoot <= claim.mu and steady <= claim.gain


def test_the_coupling_counts_every_driver_and_every_block():
    graph = GraphBuilder(1)
    first, second, driven = (graph.state(name, "x", 1) for name in "abc")
    for state in (first, second):
        graph.update(state, graph.affine(([[0.5]], state), ([[1.0]], graph.input)))
    total = graph.affine(([[3.0]], first), ([[4.0]], second), ([[7.0]], graph.input))
    graph.update(driven, graph.activation(TANH, total))
    cascade = proved(graph.build(None), [[0, 1], [2]]).proofs[0].cascade
    assert cascade.coupling[1, 0] >= 5 and cascade.exposure[1] >= 7


def test_a_stage_takes_its_box_in_the_order_of_its_blocks():
    model = network([[0.5, 0.1], [0.1, 0.5]], [0.1, 9], TANH)
    box = state_box(model, UNIT)
    assert ProofChecker(model, UNIT, box).stage((1, 0)).state_box.pairs() == box.pairs()[::-1]


@pytest.mark.parametrize("weight", [0.01, 100.0])
def test_the_joined_metric_holds_at_any_scale_of_the_stages(weight):
    matrix = np.array([[0.5, 0], [3, 0.5]])
    model = network(matrix, [1, 0])
    metrics = constant_metrics(model, proved(model, [[0], [1]], weight=weight).proofs[0])
    assert metrics
    for factor, rate in metrics:
        assert np.linalg.norm(factor @ matrix @ np.linalg.inv(factor), 2) <= rate


def test_the_delay_norm_counts_an_input_that_is_only_stored():
    model = network([[0.0]], [3.0])
    assert (
        check_norm(NormEvidence(norm="delay", weights=[2.0]), model, state_box(model, UNIT), UNIT).gain >= 6
    )


def test_a_cascade_is_sharp_where_its_stages_are():
    first, second = Contraction(0.9, 3.0, 2.0, 5.0), Contraction(0.5, 7.0, 0.25, 0.25)
    cascade = Cascade([first, second], np.array([[0, 0], [11.0, 0]]), np.array([2.0, 13.0]))
    reach = [[2.5, 0], [2.5 * 11 * 7 / (0.95 - 0.5) / 0.25, 1]]
    assert cascade.mu(0.95) == pytest.approx(np.linalg.norm(reach, 2))
    assert cascade.gain == pytest.approx(np.hypot(30, (11 * 30 + 13) * 7 / 0.5 / 0.25))
    assert cascade.mu(0.89) == cascade.mu(1.0) == np.inf
    squared = Cascade([Contraction(0.6, 4.0, 1.0, 1.0, np.eye(1))], np.zeros((1, 1)), np.ones(1))
    assert squared.gain == pytest.approx(5)


def test_equal_rates_in_a_chain_are_not_attained():
    """The response holds k·0.5ᵏ, so no μ goes with λ = 0.5."""
    cascade = Cascade([Contraction(0.5, 1.0, 1.0, 1.0)] * 2, np.array([[0, 0], [1.0, 0]]), np.ones(2))
    assert cascade.mu(0.5) == np.inf and cascade.smallest_rate > 0.5


@pytest.mark.parametrize("groups", [[[0], [1]], [[1], [0]], [[0]], [[0], [0]], [[0], [-1]], [[0, 1], []]])
def test_a_loop_cannot_be_cut_into_stages(groups):
    with pytest.raises(Rejected):
        proved(network([[0.1, 3], [3, 0.1]], [1, 1], TANH), groups)


@pytest.mark.parametrize("groups", [[[0]], [[0], [0]]])
def test_an_unstable_block_cannot_be_left_out(groups):
    with pytest.raises(Rejected, match="each state block once"):
        proved(network([[0.1, 0], [0, 3]], [1, 1], TANH), groups)


def test_a_proof_needs_a_box_that_is_complete_invariant_and_holds_the_start():
    with pytest.raises(Rejected, match="leaves out"):
        proved(network([[3.0]], [0.05], TANH, initial=0.99), [[0]], Box([0.9], [1.0]))
    with pytest.raises(Rejected, match="invariant"):
        ProofChecker(network([[0.5, 0], [0.5, 0]], [0.1, 0.1], TANH), UNIT, Box([-9, -0.5], [9, 0.5]))
    with pytest.raises(Rejected, match="initial state"):
        proved(network([[0.5]], [0.1], TANH, initial=0.9), [[0]], Box([-0.5], [0.5]))


@pytest.mark.parametrize(
    "change",
    [
        {"mu": 0.99},
        {"rate": 0.49},
        {"rate": 1.0},
        {"gain": 1.99},
        {"lambda_min": 0.49},
        {"lambda_min": 1.0},
        {"proofs": []},
        {"model_hash": "0"},
        {"input_range": [(1.0, -1.0)]},
        {"state_box": [(None, None)] * 2},
        {"slowest_orbit": Orbit(inputs=[[2.0]], states=[[4.0]])},
    ],
    ids=str,
)
def test_each_claim_is_checked(change):
    model = network([[0.5]], [1.0])
    certificate = proved(model, [[0]]).certificate
    assert (certificate.mu, certificate.rate, certificate.gain) == pytest.approx((1, 0.5, 2), rel=1e-5)
    with pytest.raises(Rejected):
        verify_certificate(certificate.model_copy(update=change), model)


def test_a_stable_orbit_is_no_refutation():
    with pytest.raises(Rejected, match="not shown to be unstable"):
        issue_refutation(network([[0.5]], [1.0]), UNIT, Orbit(inputs=[[0.0]], states=[[0.0]]), ReadOptions())


def test_a_difference_that_shrinks_is_no_refutation():
    graph = GraphBuilder(1)
    state = graph.state("cell", "x", 1)
    pull = graph.blend(graph.activation(SIGMOID, state), graph.constant([-1.0]), graph.constant([1.0]))
    graph.update(state, graph.add(state, pull))
    for model, factor in ((network([[0.5]], [1.0]), 0.5), (graph.build(None), 1.0)):
        evidence = PersistentDifference(input=[0.0], direction=[1.0], factor=factor)
        with pytest.raises(Rejected, match=r"shrinks|not shown to persist"):
            issue_refutation(model, UNIT, evidence, ReadOptions())


def test_the_loosest_true_claim_still_has_a_settling_time():
    assert Constants(1e308, 0.5, 1.0).settling_steps == 1030


@pytest.mark.parametrize(("centre", "held"), [(0.0, 0.0), (1.0, 0.0), (2.0, 0.5)])
def test_a_local_set_must_hold_what_the_inputs_reach(centre, held):
    """x⁺ = x/2 + u₁ + u₂ reaches ±8 for inputs in ±2."""
    model, inputs = network([[0.5]], [[1.0, 1.0]]), Box([-2.0] * 2, [2.0] * 2)

    def accepted(radius, gain):
        evidence = LocalEvidence(
            state=[centre],
            input=[held] * 2,
            radius=3 * radius,
            invariance=scalar_evidence(0.5**0.5, 3 * gain, 3.0),
            contraction=scalar_evidence(0.9, 9.0),
        )
        try:
            return check_local(evidence, model, inputs).rate == 0.9
        except Rejected:
            return False

    gains = 2 * (2 + held) * np.array([0.3, 0.7, 0.81, 1.001])
    assert accepted(1.01 * (8 + 2 * centre), gains[-1])
    assert not any(accepted(0.99 * (8 + centre), gain) for gain in gains)


def test_an_invariant_local_set_must_contract_too():
    """x⁺ = tanh(3x + u/100) never leaves 0.995 ± 0.8, but its slope at the lower end is 2."""
    shown = SmallGainEvidence(metric=[[1.0]], multipliers=[0.55], rate=0.9, gain=0.1)
    evidence = LocalEvidence(state=[0.995], input=[0.0], radius=0.8, invariance=shown, contraction=shown)
    model = network([[3.0]], [0.01], TANH)
    check_form(
        shown, Neighbourhood(model, np.array([0.995]), np.zeros(1), np.eye(1), 0.8, UNIT).secant_form()
    )
    with pytest.raises(Rejected, match="does not hold"):
        check_local(evidence, model, UNIT)


@pytest.mark.parametrize("field", ["mu", "rate", "gain"])
def test_each_local_claim_is_checked(field):
    model, shown = network([[0.5]], [1.0]), scalar_evidence(0.75, 1.5)
    evidence = LocalEvidence(state=[0.0], input=[0.0], radius=3.0, invariance=shown, contraction=shown)
    certificate = issue_local(model, UNIT, evidence, ReadOptions())
    claimed = getattr(verify_local(certificate, model), field)
    with pytest.raises(Rejected, match="no proof shows"):
        verify_local(certificate.model_copy(update={field: 0.99 * claimed}), model)
