import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnncert.models import Box, GraphBuilder, cells, nonlinearities
from rnncert.verification.evidence import Rejected
from rnncert.verification.interval import Interval
from rnncert.verification.invariant import state_box
from rnncert.verification.krawczyk import enclose_zero
from rnncert.verification.orbit import Orbit, OrbitPair, check_counterexample, check_rate_floor
from rnncert.verification.persistence import PersistentDifference
from rnncert.verification.spectrum import ordered_product, root_lower, spectral_radius_lower

RANGE = Box([-1.0], [1.0])
UPPER = float(mpmath.findroot(lambda x: mpmath.tanh(2 * x) - x, 1))
"""The positive equilibrium of x⁺ = tanh(2x)."""


def elman(state_weight, input_weight=1.0, bias=0.0, activation=nonlinearities.tanh):
    state_weight, graph = np.atleast_2d(state_weight), GraphBuilder(1)
    ones = np.ones(len(state_weight))
    gate = cells.Gate((ones * input_weight)[:, None], state_weight, ones * bias)
    return graph.build(cells.elman(graph, graph.input, gate, activation=activation).after)


def refute(evidence, model, inputs=RANGE, box=None):
    return check_counterexample(evidence, model, box or state_box(model, inputs), inputs)


def floor(evidence, model):
    return check_rate_floor(evidence, model, state_box(model, RANGE), RANGE)


def test_an_unstable_equilibrium_refutes_and_a_stable_one_gives_a_floor():
    origin = Orbit(inputs=[[0.0]], states=[[1e-9]])
    assert 2 - 1e-9 < refute(origin, elman(2.0)) <= 2
    assert 0.9 - 1e-9 < floor(origin, elman(-0.9)) <= 0.9
    with pytest.raises(Rejected, match="not shown to be unstable"):
        refute(origin, elman(1 - 1e-6))


def test_two_equilibria_refute_unless_they_are_one():
    model = elman(2.0)
    assert refute(OrbitPair(inputs=[[0.0]], states=[[UPPER]], other_states=[[-UPPER]]), model) == 1
    with pytest.raises(Rejected, match="distinct"):
        refute(OrbitPair(inputs=[[0.0]], states=[[UPPER + 1e-4]], other_states=[[UPPER - 1e-4]]), model)


def test_an_orbit_and_its_own_shift_count_only_under_the_same_input():
    swing = OrbitPair(inputs=[[0.0], [0.0]], states=[[UPPER], [-UPPER]], other_states=[[-UPPER], [UPPER]])
    assert refute(swing, elman(-2.0)) == 1
    level = float(np.tanh(1))
    forced = OrbitPair(inputs=[[1.0], [-1.0]], states=[[-level], [level]], other_states=[[level], [-level]])
    with pytest.raises(Rejected):
        refute(forced, elman(0.0))


def test_the_rate_of_a_periodic_orbit_is_for_each_step():
    level = float(mpmath.findroot(lambda x: mpmath.tanh(1 - 0.5 * x) - x, 0.6))
    orbit = Orbit(inputs=[[1.0], [-1.0]], states=[[-level], [level]])
    assert floor(orbit, elman(0.5)) == pytest.approx(0.5 * (1 - level**2), abs=1e-9)


@pytest.mark.parametrize(
    ("evidence", "reason"),
    [
        (Orbit(inputs=[[1.5]], states=[[0.0]]), "leaves the input range"),
        (Orbit(inputs=[[0.9]], states=[[-0.4]]), "periodic orbit"),
        (Orbit(inputs=[], states=[]), "period 0"),
        (Orbit(inputs=[[0.0]] * 5000, states=[[0.0]] * 5000), "period 5000"),
        (Orbit(inputs=[[0.0]], states=[[0.0, 0.0]]), "shape"),
        (Orbit(inputs=[[0.0], [0.0, 1.0]], states=[[0.0], [0.0]]), "different lengths"),
        (Orbit(inputs=[[0.0]], states=[[1e308]]), "periodic orbit"),
    ],
)
def test_false_evidence_is_rejected_with_its_reason(evidence, reason):
    with pytest.raises(Rejected, match=reason):
        refute(evidence, elman(2.0))


def test_an_orbit_outside_the_state_box_does_not_count():
    with pytest.raises(Rejected, match="state box"):
        refute(Orbit(inputs=[[0.0]], states=[[0.0]]), elman(2.0), box=Box([0.5], [1.0]))


def test_a_steep_slope_at_a_kink_is_not_growth():
    """x⁺ = relu(−2x) is deadbeat, and x⁺ = −1.5x − 0.2·relu(x) has both slopes steep."""
    origin = Orbit(inputs=[[0.0]], states=[[0.0]])
    with pytest.raises(Rejected):
        refute(origin, elman(-2.0, activation=nonlinearities.relu))
    with pytest.raises(Rejected, match="kink"):
        floor(origin, elman(-1.7, activation=nonlinearities.leaky_relu(1.5 / 1.7)))


def test_a_pruned_unit_on_its_kink_does_no_harm():
    model = elman(np.diag([0.5, 0.0]), input_weight=np.array([1.0, 0.0]), activation=nonlinearities.relu)
    assert floor(Orbit(inputs=[[0.5]], states=[[1.0, 0.0]]), model) == pytest.approx(0.5)


def test_a_large_norm_is_not_growth():
    assert floor(Orbit(inputs=[[0.0]], states=[[0.0, 0.0]]), elman([[0.5, 9], [0, 0.4]])) == pytest.approx(
        0.5
    )


@given(st.floats(-3, 3), st.floats(-2, 2))
def test_krawczyk_encloses_only_true_roots(square, centre):
    """y ↦ (centre + y)² − square."""
    start = Interval.of([centre])
    box = enclose_zero(start * start - square, lambda change: ((start + change) * 2.0)[None])
    if box is not None:
        assert square > 0
        root = mpmath.sqrt(square) * np.sign(centre) - centre
        assert box.low[0] <= root <= box.high[0]
    else:
        assert square < 0.1 or abs(abs(centre) - square**0.5) > 0.01


@settings(max_examples=60)
@given(st.integers(0, 2**31), st.integers(1, 6), st.sampled_from([0, 1e-12, 1e-4, 0.02, 0.3]), st.booleans())
def test_no_matrix_of_the_interval_is_below_the_radius_bound(seed, size, width, repeated):
    generator = np.random.default_rng(seed)
    centre = generator.normal(size=(size, size))
    centre = np.kron(np.eye(2), centre) if repeated else centre
    bound = spectral_radius_lower(Interval(centre - width, centre + width))
    samples = centre + width * generator.choice([-1, 1], (200, *centre.shape))
    assert bound <= np.abs(np.linalg.eigvals(samples)).max(axis=1).min() * (1 + 1e-14)
    if width <= 1e-12:
        assert bound >= np.abs(np.linalg.eigvals(centre)).max() * (0.99 if repeated else 1 - 1e-8)


def test_a_jordan_block_and_a_nilpotent_matrix():
    assert 1 < spectral_radius_lower(Interval.of([[1.01, 1.0], [0.0, 1.01]])) <= 1.01
    assert spectral_radius_lower(Interval.of([[0.0, 5.0], [0.0, 0.0]])) == 0


def test_products_keep_their_order_and_roots_round_down():
    factors = np.random.default_rng(0).integers(-3, 4, (5, 3, 3)).astype(float)
    assert ordered_product(Interval.of(factors)).contains(np.linalg.multi_dot(factors[::-1]))
    assert 2 - 1e-9 < root_lower(2.0**7, 7) <= 2


def persistent(direction, factor=1.0, held=0.0):
    return PersistentDifference(input=[held], direction=direction, factor=factor)


@pytest.mark.parametrize("pole", [1.0, -1.0, 1.5])
def test_a_linear_mode_persists_from_a_radius_of_exactly_one(pole):
    linear = nonlinearities.identity
    assert refute(persistent([1.0], pole), elman(pole, activation=linear)) == abs(pole)
    with pytest.raises(Rejected, match="not shown to persist"):
        refute(persistent([1.0], pole), elman(np.nextafter(pole, 0), activation=linear))


def test_rounding_does_not_make_an_integrator():
    """In floats 0.3 + 0.7 is 1, but the exact sum of these two weights is below it."""
    model = elman([[0.3, 0.7], [1.0, 0.0]], activation=nonlinearities.identity)
    with pytest.raises(Rejected):
        refute(persistent([1.0, 1.0]), model)
    assert refute(
        persistent([1.0, 1.0]), elman([[0.25, 0.75], [1.0, 0.0]], activation=nonlinearities.identity)
    )


@pytest.mark.parametrize(("feedback", "refuted"), [(0.0, True), (-0.2, False)])
def test_an_integrator_may_drive_other_states_but_not_hear_from_them(feedback, refuted):
    graph = GraphBuilder(1)
    total, driven = graph.state("sum", "x", 1), graph.state("after", "h", 1)
    graph.update(total, graph.affine(([[1.0]], total), ([[feedback]], driven), ([[1.0]], graph.input)))
    graph.update(driven, nonlinearities.tanh(graph, total))
    model = graph.build(driven)
    if refuted:
        assert refute(persistent([1.0, 0.0]), model) == 1
    else:
        with pytest.raises(Rejected, match="not shown to persist"):
            refute(persistent([1.0, 0.0]), model)


@pytest.mark.parametrize(
    "evidence",
    [persistent([0.0]), persistent([1.0], 0.5), persistent([1.0], held=0.0), persistent([1.0], held=2.0)],
)
def test_a_gate_counts_as_frozen_only_where_it_is_saturated(evidence):
    graph, idle = GraphBuilder(1), cells.Gate([[1.0]], [[0.0]], [0.0])
    hard = nonlinearities.hard_sigmoid(0.2)
    update = cells.Gate([[4.0]], [[0.5]], [0.0])
    model = graph.build(cells.gru(graph, 0, update, idle, idle, reset_after=True, gate_activation=hard).after)
    assert refute(persistent([1.0], held=1.0), model) == 1
    with pytest.raises(Rejected):
        refute(evidence, model)


def test_persistence_needs_an_invariant_box():
    """Inside the box the clip is the identity, but the state soon leaves it and sticks to the limit."""
    model = elman(1.0, activation=nonlinearities.clipped(nonlinearities.identity, 10.0))
    with pytest.raises(Rejected, match="invariant"):
        refute(persistent([1.0], held=1.0), model, box=Box([-1.0], [1.0]))


def test_a_difference_beyond_the_floats_is_rejected():
    with pytest.raises(Rejected, match="too large"):
        refute(persistent([1e308]), elman(2.0))


@given(st.integers(0, 2**31))
def test_the_floor_of_coupled_blocks_is_the_radius_of_the_whole(seed):
    """Blocks in any order that drive each other in any pattern, so that only some of them are stages."""
    rng, graph = np.random.default_rng(seed), GraphBuilder(1)
    matrix = rng.normal(size=(6, 6)) * np.kron(rng.random((3, 3)) < 0.6, np.ones((2, 2)))
    states = [graph.state("linear", f"x{index}", 2) for index in range(3)]
    for state, rows in zip(states, np.split(matrix, 3), strict=True):
        terms = [
            (part, source) for part, source in zip(np.hsplit(rows, 3), states, strict=True) if part.any()
        ]
        graph.update(state, graph.affine(*terms, (np.ones((2, 1)), graph.input)))
    everywhere = Box(np.full(6, -np.inf), np.full(6, np.inf))
    found = check_rate_floor(Orbit(inputs=[[0]], states=[[0] * 6]), graph.build(states[0]), everywhere, RANGE)
    radius = np.abs(np.linalg.eigvals(matrix)).max()
    assert radius - 1e-3 <= found <= radius + 1e-9
