import json

import numpy as np
import pytest
from random_models import KINDS, random_model, unit_range
from scipy.stats import binom

from rnncert.certify.pairs import PairSampler
from rnncert.certify.scenario import sample_count
from rnncert.certify.statistical import FORGOTTEN, NoConstants, StatisticalConstants, estimate_constants
from rnncert.models import GraphBuilder, InputError, cells, nonlinearities
from rnncert.models.loading import load
from rnncert.models.simulation import rollout
from rnncert.verification.invariant import state_box


def estimate(model, **options):
    return estimate_constants(model, unit_range(model), state_box(model, unit_range(model)), **options)


def elman(state_weight, input_weight=1.0, activation=nonlinearities.identity):
    graph, weight = GraphBuilder(1), np.atleast_2d(state_weight)
    gate = cells.Gate(input_weight * np.eye(len(weight), 1), weight, np.zeros(len(weight)))
    return graph.build(cells.elman(graph, graph.input, gate, activation=activation).after)


@pytest.mark.parametrize(("epsilon", "beta"), [(0.01, 1e-6), (0.3, 0.2), (1e-4, 1e-12), (0.9, 0.99)])
@pytest.mark.parametrize("dimension", [1, 2, 4, 60])
def test_sample_count_is_the_least_that_suffices(epsilon, beta, dimension):
    count = sample_count(epsilon, beta, dimension)
    assert binom.cdf(dimension - 1, count, epsilon) <= beta < binom.cdf(dimension - 1, count - 1, epsilon)


def test_known_sample_counts():
    assert [sample_count(0.01, 1e-6, dimension) for dimension in (1, 2, 4)] == [1375, 1661, 2126]


@pytest.mark.parametrize(("epsilon", "beta"), [(0, 0.1), (1, 0.1), (0.1, 0), (np.nan, 0.1), (1e-320, 0.1)])
def test_impossible_levels_are_refused(epsilon, beta):
    with pytest.raises(InputError, match=r"epsilon|beta"):
        sample_count(epsilon, beta, 2)


@pytest.mark.parametrize("pole", [0.5, -0.9, 0.99])
def test_a_linear_model_gets_its_exact_constants(pole):
    found = estimate(elman(pole), rate_floor=abs(pole))
    assert abs(pole) < found.rate <= abs(pole) + 0.006
    assert found.mu == pytest.approx(1)
    assert found.gain <= 1.0001 / (1 - abs(pole))
    assert found.gain == pytest.approx(1 / (1 - pole), rel=0.01) or pole < 0


@pytest.mark.parametrize("kind", KINDS)
def test_fresh_pairs_escape_no_more_often_than_promised(kind):
    # Stronger peepholes latch the cell, which then integrates for ever.
    model, epsilon = random_model(kind, 1, inputs=2, scale=0.2 if kind == "peephole_lstm" else 0.8), 0.05
    box = unit_range(model)
    found = estimate(model, epsilon=epsilon, beta=1e-3)
    assert found.samples >= sample_count(epsilon, 1e-3, 2)
    assert found.mu * found.rate**found.horizon <= FORGOTTEN
    # The same seed gives the same distribution; a new generator then gives fresh samples of it.
    sampler = PairSampler(model, box, state_box(model, box), np.random.default_rng(found.seed), 64)
    sampler.generator = np.random.default_rng(99)
    first, second, inputs, others = sampler.draw(3000, found.horizon)
    apart = np.linalg.norm(
        rollout(model, inputs, second).states - rollout(model, others, first).states, axis=-1
    )
    decay = found.mu * found.rate ** np.arange(1, found.horizon + 1) * apart[:, :1]
    drive = found.gain * np.maximum.accumulate(np.linalg.norm(inputs - others, axis=-1), axis=1)
    assert np.any(apart[:, 1:] > decay + drive + 1e-9, axis=1).mean() <= epsilon
    base = rollout(model, inputs, first).states[:, 1:]
    by_state = np.linalg.norm(rollout(model, inputs, second).states[:, 1:] - base, axis=-1)
    by_input = np.linalg.norm(rollout(model, others, first).states[:, 1:] - base, axis=-1)
    assert np.any((by_state > decay + 1e-9) | (by_input > drive + 1e-9), axis=1).mean() <= epsilon
    assert np.any(by_state > decay / 2) and np.any(by_input > drive / 2)


def test_a_deadbeat_model_gets_a_moderate_mu():
    found = estimate(elman(np.eye(10, k=-1)), rate_floor=0.0)
    assert found.mu * found.rate**9 > 0.5
    assert found.mu < 1000


def test_an_unbounded_state_box_is_cut_and_says_so():
    found = estimate(elman(0.5 * np.array([[1, -1], [1, 1]]), activation=nonlinearities.relu))
    assert "unbounded" in found.distribution
    assert found.rate < 0.75


def test_a_relay_gives_its_two_attractors_as_hints():
    found = estimate(elman(3.0, 0.1, nonlinearities.tanh))
    assert isinstance(found, NoConstants)
    assert "did not merge" in found.reason
    assert sorted(found.states.ravel()) == pytest.approx([-1, 1], abs=0.01)


@pytest.mark.parametrize(
    ("pole", "reason"), [(1.0, "did not merge"), (1.5, "overflowed"), (1 - 1e-7, "not merge")]
)
def test_models_that_do_not_forget_get_a_reason(pole, reason):
    assert reason in estimate(elman(pole)).reason


def test_a_floor_too_close_to_one_is_not_undercut():
    assert "forgets so slowly" in estimate(random_model("rnn"), rate_floor=1 - 1e-6, epsilon=0.5).reason


def test_the_seed_decides_the_result():
    model = random_model("gru_after")
    assert estimate(model) == estimate(model) != estimate(model, seed=1)


def test_ordinarily_trained_models(shared):
    for name, case in json.loads((shared / "cases/expected.json").read_text()).items():
        if name.startswith("ordinary/"):
            floor = case["slowest_equilibrium"]
            found = estimate(load(shared / "cases" / name), rate_floor=floor)
            assert isinstance(found, StatisticalConstants), name
            assert floor < found.rate < min(floor + 0.03, 1), name
