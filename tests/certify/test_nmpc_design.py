import json
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_models import random_model

from rnncert.certify.cost_weights import weight_matrix, weight_text
from rnncert.certify.nmpc_design import check_design, design, published_horizon, suggest_design
from rnncert.certify.statistical import estimate_constants
from rnncert.certify.verdict import check_model, prove
from rnncert.cli.main import main
from rnncert.models import Box, GraphBuilder, InputError, cells
from rnncert.models.simulation import linearise, respond, rollout
from rnncert.models.writers.onnx import to_onnx
from rnncert.verification import terminal_cost
from rnncert.verification.certificate import Proof, StageProof
from rnncert.verification.constant_metric import constant_metrics
from rnncert.verification.invariant import state_box
from rnncert.verification.norm_bound import NormEvidence
from rnncert.verification.proofs import ProofChecker
from rnncert.verification.terminal_cost import difference_test, metric_test, published_test

KINDS = ["rnn", "gru_after", "lstm", "nnarx", "stack"]


@cache
def proved(kind):
    result = prove(random_model(kind, scale=0.4), "-1:1")
    assert result.verdict == "proved"
    return result


def positive_matrix(generator, size):
    factor = generator.normal(size=(size, size))
    return factor @ factor.T + 0.1 * np.eye(size)


def worst_increase(result, q, s, m, generator):
    """The largest V(x⁺) − V(x) + ‖x − x̄‖²_Q over sampled states, relative to ‖x − x̄‖²."""
    held = np.tile(result.input_range.sample(generator), (max(m + 1, 600), 1))
    rest = respond(result.model, held)[0]
    starts = rest + generator.choice([0.01, 1.0], (300, 1)) * (result.state_box.sample(generator, 300) - rest)
    errors = rollout(result.model, held[: m + 1], starts).states - rest
    costs = np.einsum("bti,ij,btj->bt", errors, s, errors)
    stage = np.einsum("bi,ij,bj->b", errors[:, 0], q, errors[:, 0])
    return ((costs[:, 1:].sum(1) - costs[:, :-1].sum(1) + stage) / (errors[:, 0] ** 2).sum(1)).max()


@pytest.mark.parametrize(("rate", "horizon"), [(0.9, 12), (0.99, 131), (0.997, 439)])
def test_the_published_horizons(rate, horizon):
    assert published_horizon(7**0.5, rate, np.eye(7), 2 * np.eye(7)) == horizon


def test_a_tie_is_not_enough():
    """μ² σ_max(S) λ^(2M+2) equals σ_min(S) − σ_max(Q) at M = 1."""
    assert published_horizon(1.0, 0.5, np.array([[15.0]]), np.array([[16.0]])) == 2
    assert published_horizon(1.0, 0.5, np.eye(1), np.eye(1)) is None


@given(st.sampled_from(KINDS), st.integers(0, 2**31), st.sampled_from([1e-3, 0.1, 10.0]))
def test_the_terminal_cost_decreases_at_the_reported_horizon(kind, seed, excess):
    result, generator = proved(kind), np.random.default_rng(seed)
    q = positive_matrix(generator, result.model.state_size)
    s = q + excess * positive_matrix(generator, len(q))
    found = check_design(result, q, 1.0, s)
    assert found.passed
    assert found.m_published is None or found.m_min <= found.m_published
    assert found.m_min == 0 or not check_design(result, q, 1.0, s, found.m_min - 1).passed
    assert worst_increase(result, q, s, found.m_min, generator) < 0
    for suggested in (suggest_design(result, q), suggest_design(result, q, m=1)):
        assert suggested.passed
        assert worst_increase(result, q, suggested.s, suggested.m, generator) < 0
    assert check_design(result, q, 1.0, found.terminal_weight, 1).passed


def test_the_suggested_tail_is_long_enough_for_a_light_terminal_weight():
    result = check_model(scalar_cell(0.99), "-1:1")
    usual, short = suggest_design(result), suggest_design(result, m=1)
    assert usual.passed and short.passed
    assert usual.m > 30
    assert usual.s < 2.1 < 20 < short.s


@settings(max_examples=100)
@given(st.integers(0, 2**31), st.integers(1, 4), st.floats(0.3, 0.99), st.sampled_from([0.01, 1.0, 100.0]))
def test_each_bound_holds_for_the_worst_linear_system_with_those_constants(seed, size, rate, excess):
    generator = np.random.default_rng(seed)
    metric, q = np.linalg.cholesky(positive_matrix(generator, size)).T, positive_matrix(generator, size)
    s, mu = q + excess * positive_matrix(generator, size), np.linalg.cond(metric) * (1 + 1e-12)
    inverse = np.linalg.inv(metric)
    most, least = (
        np.linalg.eigh(inverse.T @ s @ inverse)[1][:, -1],
        np.linalg.eigh(inverse.T @ (s - q) @ inverse)[1][:, 0],
    )

    def decreases(horizon):
        """For a flow that turns the direction of least allowance into that of most cost."""
        flow = rate ** (horizon + 1) * inverse @ np.outer(most, least) @ metric
        return np.linalg.eigvalsh(s - q - flow.T @ s @ flow)[0] > 0

    sharp = metric_test(metric, rate, q, s).least_horizon()
    assert decreases(sharp)
    assert sharp == 0 or not decreases(sharp - 1)
    for test in (difference_test, published_test):
        horizon = test(mu, rate, q, s).least_horizon()
        assert horizon is None or horizon >= sharp


@pytest.mark.parametrize("error", [0.5, 2.0])
def test_a_poor_inverse_of_the_metric_counts_against_the_design(error, monkeypatch):
    monkeypatch.setattr(
        terminal_cost, "approximate_inverse", lambda m: (error * np.linalg.inv(m), min(error, 1))
    )
    test = metric_test(np.eye(2), 0.9, np.eye(2), 3 * np.eye(2))
    assert test.factor >= 3
    assert test.allowance <= 2


@pytest.mark.parametrize("kind", KINDS)
def test_the_joined_metric_contracts_and_allows_one_step(kind):
    result, generator = proved(kind), np.random.default_rng(0)
    points = result.state_box.sample(generator, 500), result.input_range.sample(generator, 500)
    jacobians = linearise(result.model, *points).a
    metrics = [metric for proof in result.accepted.proofs for metric in constant_metrics(result.model, proof)]
    assert metrics
    for factor, rate in metrics:
        assert np.linalg.norm(factor @ jacobians @ np.linalg.inv(factor), 2, axis=(1, 2)).max() <= rate < 1
    assert suggest_design(result, m=1).passed


@pytest.mark.parametrize(
    ("q", "r", "s", "broken"),
    [
        (1, 1, 1, "s-above-q"),
        (1, 0, 2, "r-positive"),
        ([1, 0, 1], 1, 2, "q-positive"),
        (1, 1, -1, "s-positive"),
    ],
)
def test_weights_that_break_an_inequality_fail(q, r, s, broken):
    found = check_design(proved("rnn"), q, r, s, 1000)
    assert not found.passed
    assert suggest_design(proved("rnn"), q, r).passed == broken.startswith("s-")
    assert broken in [inequality.name for inequality in found.inequalities if not inequality.holds]


def test_the_joined_metric_pays_for_the_coupling():
    graph = GraphBuilder(1)
    lower = cells.elman(graph, graph.input, cells.Gate([[1.0]], [[0.9]], [0.0]), name="lower")
    upper = cells.elman(graph, lower.after, cells.Gate([[5.0]], [[0.9]], [0.0]), name="upper")
    model, inputs, euclidean = (
        graph.build(upper.after),
        Box([-1], [1]),
        NormEvidence(norm="blocks", weights=[1]),
    )
    proof = Proof(stages=[StageProof(blocks=[block], evidence=euclidean) for block in (0, 1)])
    metrics = constant_metrics(model, ProofChecker(model, inputs, state_box(model, inputs)).check(proof))
    jacobian = linearise(model, [0.0, 0.0], [0.0]).a
    assert metrics
    for factor, rate in metrics:
        assert np.linalg.norm(factor @ jacobian @ np.linalg.inv(factor), 2) <= rate < 1


def test_the_published_tests_are_not_required():
    found = pickle.loads(pickle.dumps(check_design(proved("rnn"), [1, 5, 9], 1, [2, 6, 10])))
    assert (found.passed, found.m_published) == (True, None)


def scalar_cell(state_weight):
    graph = GraphBuilder(1)
    return graph.build(cells.elman(graph, 0, cells.Gate([[1.0]], [[state_weight]], [0.0])).after)


def test_a_refuted_model_has_no_design_even_with_a_proof_around_a_point():
    result = check_model(scalar_cell(1.2), "-1:1", around=[0.9])
    found = check_design(result, 1, 1, 2, 1000, require="statistical")
    assert result.around is not None
    assert (found.passed, found.mu, found.m_min, found.terminal_weight) == (False, None, None, None)
    assert not suggest_design(result)


def test_statistical_constants_pass_only_on_request():
    result = proved("rnn")
    sampled = estimate_constants(result.model, result.input_range, result.state_box, rate_floor=None)
    result = replace(result, accepted=None, statistics=sampled)
    strict, lenient = (check_design(result, 1, 1, 2, require=level) for level in ("proved", "statistical"))
    assert (strict.passed, lenient.passed, lenient.basis) == (False, True, "statistical")
    assert strict.m_min == lenient.m_published
    assert suggest_design(result, require="statistical").passed


@pytest.mark.parametrize("m", [-1, 2.5, 10**12])
def test_a_bad_horizon_is_refused(m):
    with pytest.raises(InputError, match="whole number"):
        design(scalar_cell(0.5), "-1:1", q=1, r=1, s=2, m=m)


@pytest.mark.parametrize(
    "text",
    [
        "2,0.5;0.5,3",
        "[2 0.5; 0.5 3]",
        "[2 0.5;\n 0.5 3];",
        "[[2, 0.5], [0.5, 3]]",
        "[\n [2,\n 0.5],\n [0.5,\n 3]\n]",
        "[[2.  0.5]\n [0.5 3. ]]",
        '\ufeff"2","0.5"\r\n"0.5","3"\r\n\r\n',
        "2\t5e-1\n+0.5\t3\n",
        "2;0,5\n0,5;3\n",
    ],
)
def test_a_matrix_as_people_write_it(text, tmp_path):
    (tmp_path / "s.csv").write_bytes(text.encode())
    assert weight_matrix(str(tmp_path / "s.csv"), 2, "S").tolist() == [[2, 0.5], [0.5, 3]]


def test_numbers_diagonals_and_files(tmp_path):
    matrix = positive_matrix(np.random.default_rng(0), 2)
    np.save(tmp_path / "s.npy", matrix)
    assert weight_matrix("2", 2, "Q").tolist() == [[2, 0], [0, 2]]
    assert (
        weight_matrix("1,2", 2, "Q").tolist()
        == weight_matrix([[1], [2]], 2, "Q").tolist()
        == [[1, 0], [0, 2]]
    )
    assert np.array_equal(weight_matrix(tmp_path / "s.npy", 2, "S"), matrix)
    assert np.array_equal(weight_matrix(weight_text(matrix), 2, "S"), matrix)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("1,2,3", "the model has 2 states"),
        ("1,2;3,4", "not symmetric"),
        ("1,2;3", "not a table"),
        ("1,,2", "entry '' is not a number"),
        ("", "not a table"),
        (None, "not a table"),
        (1j, "not a table"),
        ("nan", "finite"),
        ("1e999", "finite"),
        ("missing.csv", "Cannot open"),
    ],
)
def test_bad_weights_are_refused(value, message):
    with pytest.raises(InputError, match=message):
        weight_matrix(value, 2, "Q")


def test_the_command(tmp_path, capsys):
    model, report, saved = (str(tmp_path / name) for name in ("model.onnx", "design.json", "s.csv"))
    (tmp_path / "model.onnx").write_bytes(to_onnx(scalar_cell(0.9)))
    command = ["design", model, "--input-range", "-1:1", "--q", "1", "--r", "0.1"]
    assert main([*command, "--s", "2", "--json", report, "--save-s", saved]) == 0
    document = json.loads((tmp_path / "design.json").read_text())
    assert (document["format"], document["passed"], document["m_published"], document["m_min"]) == (
        1,
        True,
        3,
        3,
    )
    assert (document["mu"], document["lambda"]) == pytest.approx((1, 0.9), abs=1e-3)
    assert main([*command, "--s", "2", "--m", "1"]) == 1
    assert "Use M ≥ 3" in capsys.readouterr().out
    assert main([*command, "--s", saved, "--m", "1"]) == 0
    assert main([*command, "--s", saved, "--save-s", saved]) == 2
    assert main([*command, "--s", "1,2"]) == 2
    assert main([*command, "--save-s", saved]) == 0
    assert main([*command, "--s", saved, "--m", capsys.readouterr().out.split()[-1].rstrip(".")]) == 0
