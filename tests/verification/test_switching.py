"""Switches between proved models, which can be unstable though each model is not."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnncert.certify.verdict import prove
from rnncert.models import Box, GraphBuilder
from rnncert.verification.detector import OpenLoopEvidence
from rnncert.verification.evidence import Rejected
from rnncert.verification.switching import Distance, Mode, check_mode, check_switch, jump

BOX, ORIGIN = Box([-1.0, -1.0], [1.0, 1.0]), np.zeros(2)


def linear(matrix):
    graph = GraphBuilder(1)
    state = graph.state("linear", "x", 2)
    graph.update(state, graph.affine((matrix, state), (np.ones((2, 1)), graph.input)))
    return graph.build(state)


def mode_of(matrix):
    result = prove(linear(matrix), "-1:1", state_cover=Box([-np.inf] * 2, [np.inf] * 2))
    return check_mode(result.model, result.accepted, OpenLoopEvidence())


def least_dwell(old, new, rate):
    for dwell in count():
        try:
            check_switch(old, new, dwell, rate, ORIGIN)
        except Rejected as error:
            assert "make up for" in str(error)
        else:
            return dwell


@pytest.mark.parametrize("with_metrics", [True, False])
def test_the_dwell_time_tames_a_pair_that_diverges_when_it_alternates(with_metrics):
    matrices = [np.array([[0.6, 2.0], [0.0, 0.6]]), np.array([[0.6, 0.0], [2.0, 0.6]])]
    assert abs(np.linalg.eigvals(matrices[0] @ matrices[1])).max() > 1
    modes, rate = [mode_of(matrix) for matrix in matrices], 0.95
    if not with_metrics:
        modes = [replace(mode, model=mode.model._replace(metric=None)) for mode in modes]
    dwells = least_dwell(*modes, rate), least_dwell(*modes[::-1], rate)
    product = np.eye(2)
    for steps, index in enumerate(([0] * dwells[0] + [1] * dwells[1]) * 10, 1):
        product = matrices[index] @ product
        assert np.linalg.norm(product, 2) <= modes[0].model.mu * rate**steps


@given(st.integers(0, 10_000), st.integers(1, 5))
def test_the_jump_is_the_largest_stretch(seed, size):
    rng = np.random.default_rng(seed)
    metrics = [rng.normal(size=(size, size)) * 10 ** rng.uniform(-3, 3) for _ in range(2)]
    old, new = (metric / np.linalg.svd(metric)[1][-1] for metric in metrics)
    exact = np.linalg.norm(new @ np.linalg.inv(old), 2)
    found = jump(*(Distance(1.001 * np.linalg.cond(metric), 0.5, metric) for metric in metrics))
    assert exact <= found <= exact * (1 + 1e-6)


@given(st.floats(1.01, 1e6), st.floats(0.1, 0.9))
def test_the_least_dwell_time_is_that_of_the_formula(mu, rate):
    old, new = (Mode(BOX, Distance(size, rate), None) for size in (1.0, mu))
    assert least_dwell(old, new, 0.95) == np.ceil(np.log(mu) / np.log(0.95 / rate))


def test_a_common_metric_needs_one_step_and_the_observer_is_tested_too():
    common = Distance(30.0, 0.9, np.array([[1.0, 5.0], [0.0, 1.0]]))
    other = common._replace(metric=common.metric.T)
    old = Mode(BOX, common, common)
    assert least_dwell(old, old, 0.91) == 1
    with pytest.raises(Rejected, match="observer's metric grows"):
        check_switch(old, Mode(BOX, common, other), 1, 0.91, ORIGIN)


@pytest.mark.parametrize(
    ("box", "rate", "estimate", "message"),
    [
        (BOX, 0.5, [0.0, 1.5], "estimate lies outside"),
        (BOX, 0.5, [0.0, np.nan], "estimate lies outside"),
        (Box([-1.0, -0.5], [1.0, 1.0]), 0.5, ORIGIN, "does not hold the old one"),
        (Box([-1.0], [1.0]), 0.5, ORIGIN, "another number of states"),
        (BOX, 0.99, ORIGIN, "above the limit"),
    ],
)
def test_no_wait_excuses_these(box, rate, estimate, message):
    old, new = Mode(BOX, Distance(1.0, 0.5), None), Mode(box, Distance(1.0, rate), None)
    with pytest.raises(Rejected, match=message):
        check_switch(old, new, 10**9, 0.9, np.array(estimate))


def test_a_mode_needs_the_proof_of_its_own_model():
    accepted = prove(linear(0.5 * np.eye(2)), "-1:1").accepted
    with pytest.raises(Rejected, match="not proved"):
        check_mode(linear(2 * np.eye(2)), accepted, OpenLoopEvidence())
