"""Claims that are false by a hair must never be proved, wherever in the box the flaw lies."""

from functools import partial
from itertools import product
from math import inf, nan

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from odd_graphs import odd_graph
from random_models import KINDS, random_model
from true_curves import CURVES, FUNCTIONS, precise

from rnncert.certify.metric.bounds import metric_at
from rnncert.models import GraphBuilder, linearise
from rnncert.models.box import Box
from rnncert.models.graph import Activation, Affine, Blend, Product
from rnncert.verification.evidence import Rejected
from rnncert.verification.metric import bisection, claims, curves
from rnncert.verification.metric.checker import MetricEvidence, check_metric
from rnncert.verification.metric.kernel import PROVED, Examiner
from rnncert.verification.metric.program import ONE, Tracer
from rnncert.verification.metric.taylor import Form, register_length


@pytest.fixture(autouse=True)
def _many_digits():
    with mpmath.workdps(80):
        yield


def scalar_claim(build):
    """The claim that build(tracer, x, y) is positive."""
    tracer = Tracer(2, 1)
    return tracer.program([build(tracer, *tracer.coordinates)], None, [[]])


def proved(program):
    return bisection.bisect(program, 20_000, threads=1).complete


def assert_enclosed(program, centre, radius, basis, truth, points):
    """The forms of the program's matrix hold truth(point), and the ranges that they state are right."""
    examine, axes, order = Examiner(program), program.axes, program.order
    examine._outcomes(np.concatenate([centre, radius, np.ravel(basis)])[None])
    rows, columns = np.tril_indices(order)
    registers = examine.registers[:, 0].reshape(-1, register_length(axes))[1 + axes + order**2 + len(rows) :]
    j, k = np.tril_indices(axes, -1)
    for point in precise(points):
        matrix = truth(precise(centre) + precise(radius) * point)
        for value, numbers in zip(matrix[rows, columns], registers, strict=False):
            form = Form.of(numbers.tolist(), axes)
            if form.remainder < inf:
                curved = form.squares @ point**2 + form.mixed @ (point[j] * point[k])
                assert abs(curved - form.middle) <= form.quadratic
                assert abs(value - form.constant - form.slopes @ point - curved) <= form.remainder


def true_step(model, point):
    def applied(function, values):
        rule = FUNCTIONS.get(function.kind, lambda a: min(max(a, function.low), function.high))
        return precise([rule(value) for value in values])

    values = {0: point[model.state_size :]}
    values |= {b.signal: point[part] for b, part in zip(model.states, model.state_slices, strict=True)}
    for signal in model.update_signals:
        match node := model.nodes[signal]:
            case Affine():
                terms = (w @ values[source] for w, source in zip(node.weights, node.sources, strict=True))
                values[signal] = sum(terms, precise(node.bias))
            case Activation():
                values[signal] = applied(node.function, values[node.source])
            case Product():
                values[signal] = values[node.left] * values[node.right]
            case Blend():
                gate = applied(node.function, values[node.gate])
                values[signal] = gate * values[node.kept] + (1 - gate) * values[node.fresh]
    return np.concatenate([values[block.next] for block in model.states])


def true_metric(metric, state):
    lengths = precise([mpmath.hypot(1, a) for a in metric.squeeze * state])
    state = precise([mpmath.asinh(k * x) if k else x for k, x in zip(metric.squeeze, state, strict=True)])
    features = precise([mpmath.tanh(a) for a in metric.directions @ state + metric.offsets])
    level = metric.weights @ features + metric.slope @ state + state @ metric.bowl @ state
    shape = metric.base + sum(s * t for s, t in zip(metric.shapes, features, strict=False))
    return mpmath.exp(level) * np.prod(lengths**metric.powers), shape / lengths


def true_contraction(model, metric, rate, basis, point):
    state, tiny = point[: model.state_size], mpmath.mpf(10) ** -40
    after = true_step(model, point)
    nudges = np.eye(len(point))[: len(state)] * tiny
    jacobian = np.array([(true_step(model, point + nudge) - after) / tiny for nudge in nudges]).T
    (scale, shape), (next_scale, next_shape) = true_metric(metric, state), true_metric(metric, after)
    # The claim leaves out the factor that the scalar part of L(x) puts on both sides.
    kept, moved = shape @ basis * rate, next_shape @ jacobian @ basis * (next_scale / scale)
    return kept.T @ kept - moved.T @ moved


def assert_contraction_enclosed(model, rng):
    n, axes = model.state_size, model.state_size + model.input_size
    sizes = [(n, n), (3, n), (3,), (2, n, n), (3,), (n,), (n, n), (n,), (n,)]
    metric = claims.Metric(*(0.5 * rng.normal(size=size) for size in sizes))
    metric.squeeze[:] *= rng.choice([0, 4], n)
    boxes = (Box(np.full(size, -0.5), np.full(size, 1.5)) for size in (n, model.input_size))
    program = claims.contraction_claim(metric, model, *boxes, 0.9)
    for width in (0.2, 0.02, 1e-7):
        basis, radius = rng.normal(size=(n, n)), width * rng.uniform(0.1, 1, axes)
        truth = partial(true_contraction, model, metric, 0.9, basis)
        points = np.clip(rng.uniform(-3, 3, (2, axes)), -1, 1)
        centre = rng.uniform(-0.8, 0.8, axes)
        assert_enclosed(program, centre, radius, basis, lambda p, truth=truth: truth(p + 0.5), points)


def test_the_matrix_of_an_odd_graph_is_enclosed():
    models = [m for m in map(odd_graph, range(120)) if (m.state_size, m.input_size) == (2, 1)]
    assert len(models) > 10
    for seed, model in enumerate(models):
        assert_contraction_enclosed(model, np.random.default_rng(seed))


@given(st.sampled_from(KINDS), st.integers(0, 2**31), st.sampled_from([0.3, 1.0, 2.0]))
def test_the_matrix_of_every_cell_type_is_enclosed(kind, seed, scale):
    model = random_model(kind, seed, units=1 if kind == "stack" else 2, scale=scale)
    assert_contraction_enclosed(model, np.random.default_rng(seed))


@pytest.mark.parametrize("curve", CURVES)
def test_each_curve_is_enclosed_at_the_extremes_of_its_error(curve):
    program = scalar_claim(lambda t, x, _: [(1.0, t.apply(curve, t.linear([64.0], [x])), ONE)])
    points = np.array([[-1, 0], [-0.5, 0], [0, 0], [0.5, 0], [1, 0]], dtype=float)
    for centre, reach in product(
        (-45, -3, -0.66, -0.03, 0.42, 1.2, 2.5, 39, 41), (1e-7, 0.02, 0.1, 0.6, 2, 9)
    ):
        if curve != curves.RECIPROCAL or centre - reach >= 1:
            cell = [centre / 64, 0], [reach / 64, 1], [1.0]
            assert_enclosed(program, *cell, lambda p: np.array([[CURVES[curve](64 * p[0])]]), points)


@given(st.floats(-60, 60), st.sampled_from([1e-6, 0.1, 0.2, 1.0, 4.0, 30.0]))
def test_the_floor_of_exp_is_nowhere_above_it(centre, reach):
    program = scalar_claim(
        lambda t, x, _: [(1.0, t.apply(curves.BELOW_EXP, t.linear([reach], [x], centre)), ONE)]
    )
    examine = Examiner(program)
    examine._outcomes(bisection.whole_box(program))
    form = Form.of(examine.registers[:, 0].reshape(-1, register_length(2))[5].tolist(), 2)
    for x in precise([-1, -0.9, -0.5, 0, 0.5, 1]):
        least = form.constant + form.slopes[0] * x + form.squares[0] * x * x - form.remainder
        assert not least > mpmath.exp(centre + reach * x)


@pytest.mark.parametrize("curve", [curves.ASINH, curves.LOG_HYPOT])
@pytest.mark.parametrize("centre", [-9e5, 3e3, 9e5, 1e12, -1e60])
def test_the_logarithms_are_enclosed_far_out(curve, centre):
    program = scalar_claim(lambda t, x, _: [(1.0, t.apply(curve, t.linear([centre], [x])), ONE)])
    points = np.array([[-1, 0], [0, 0], [0.5, 0], [1, 0]], dtype=float)
    for cell in ([0.5, 0], [1e-9, 1], [1.0]), ([0.5, 0], [0.1, 1], [1.0]), ([0.5, 0], [0.5, 1], [1.0]):
        assert_enclosed(program, *cell, lambda p: np.array([[CURVES[curve](centre * p[0])]]), points)


@pytest.mark.parametrize("signs", list(product((-1.0, 1.0), repeat=2)))
def test_products_and_compositions_keep_every_remainder(signs):
    """On the whole box these polynomials attain their bounds, so no term can be spared."""
    points = np.array(list(product((-1.0, 0.0, 1.0), repeat=2)))

    def check(build, truth):
        assert_enclosed(scalar_claim(build), [0, 0], [1, 1], [1.0], lambda p: np.array([[truth(*p)]]), points)

    def cube(t, x):
        return t.product(t.product(x, x), x, signs[0])

    a, b = signs
    check(
        lambda t, x, y: [(b, t.apply(curves.RELU, t.product(x, y, a)), ONE)],
        lambda x, y: b * max(a * x * y, 0),
    )
    check(lambda t, x, y: [(b, t.product(x, y, a), y)], lambda x, y: a * b * x * y * y)
    check(lambda t, x, y: [(b, y, t.product(x, x, a))], lambda x, y: a * b * x * x * y)
    check(lambda t, x, y: [(b, cube(t, x), cube(t, y))], lambda x, y: b * (x * y) ** 3)
    check(
        lambda t, x, y: [(b, t.linear([1, 1], [cube(t, y), y]), cube(t, x))],
        lambda x, y: b * (y**3 + a * y) * x**3,
    )
    check(
        lambda t, x, y: [(b, cube(t, x), t.linear([1, 1], [cube(t, y), y]))],
        lambda x, y: b * (y**3 + a * y) * x**3,
    )
    check(lambda t, x, _: [(b, t.apply(curves.EXP, cube(t, x)), ONE)], lambda x, _: b * mpmath.exp(a * x**3))
    check(
        lambda t, x, y: [(b, t.apply(curves.EXP, t.product(x, y, a)), ONE)],
        lambda x, y: b * mpmath.exp(a * x * y),
    )


@given(st.integers(0, 2**31), st.sampled_from([0, 2]), st.sampled_from([0.0, 2.0]))
def test_a_rate_is_proved_only_above_the_true_one(seed, shaping, squeeze):
    model, rng = random_model("gru_after", seed, units=2), np.random.default_rng(seed)
    sizes = [(2, 2), (3, 2), (3,), (shaping, 2, 2), (3,), (2,), (2, 2), (2,), (2,)]
    metric = claims.Metric(*(rng.uniform(-0.1, 0.1, size) for size in sizes))
    metric = metric._replace(
        base=metric.base + np.eye(2), slope=20 * metric.slope, squeeze=np.array([0, squeeze])
    )
    boxes = [Box(-np.ones(size), np.ones(size)) for size in (2, model.input_size)]
    points = np.array(list(product(np.linspace(-1, 1, 15), repeat=2 + model.input_size)))
    step = linearise(model, points[:, :2], points[:, 2:])
    stretches = metric_at(metric, step.next_state) @ step.a @ np.linalg.inv(metric_at(metric, points[:, :2]))
    sampled = np.linalg.norm(stretches, 2, axis=(1, 2)).max()
    assert proved(claims.contraction_claim(metric, model, *boxes, 1.1 * sampled))
    assert not proved(claims.contraction_claim(metric, model, *boxes, 0.9999 * sampled))


def test_rounding_cannot_turn_a_negative_number_positive():
    def lost(t, *_):
        return t.sum([(1e20, ONE, ONE), (-1.0, ONE, ONE), (-1e20, ONE, ONE)])

    assert not proved(scalar_claim(lambda t, x, y: [(1.0, lost(t), ONE), (0.5, ONE, ONE)]))
    assert not proved(
        scalar_claim(lambda t, x, y: [(1.0, t.linear([0.1], [x], 1), lost(t)), (0.5, ONE, ONE)])
    )
    assert not proved(
        scalar_claim(lambda t, x, y: [(1e20, x, x), (-1.0, x, x), (-1e20, x, x), (0.5, ONE, ONE)])
    )


@pytest.mark.parametrize("flaw", [*product((-1.0, 1.0), repeat=2), (0.3, -0.7), (-0.9, 0.6), (0.0, 0.0)])
def test_a_small_flaw_is_found_wherever_it_is(flaw):
    def bowl(depth, t, x, y):
        across, along = t.linear([1.0], [x], -flaw[0]), t.linear([1.0], [y], -flaw[1])
        return [(1.0, across, across), (1.0, along, along), (0.5, across, along), (-depth, ONE, ONE)]

    assert proved(scalar_claim(partial(bowl, -1e-6)))
    assert not proved(scalar_claim(partial(bowl, 1e-6)))


@pytest.mark.parametrize("signs", list(product((-1.0, 1.0), repeat=3)))
def test_every_vertex_and_every_coupling_counts(signs):
    def claim(diagonal):
        t = Tracer(3, 2)
        x, y, z = (t.linear([sign], [value]) for sign, value in zip(signs, t.coordinates, strict=True))
        coupling = [(1.0, x, ONE), (1.0, y, ONE), (1.0, z, ONE), (1.0, x, y), (2.0, x, z), (3.0, y, z)]
        coupling += [(1.0, t.product(x, y), z), (1.0, x, x)]
        return t.program([[(diagonal, ONE, ONE)], coupling, [(diagonal, ONE, ONE)]], None, [[]] * 3)

    assert proved(claim(11.01))
    assert not proved(claim(10.99))


def test_the_examined_cells_tile_the_box(monkeypatch):
    """With several pieces and rounds, and lanes left over."""
    leaves = []

    class Recorder(Examiner):
        def __call__(self, cells):
            outcomes = super().__call__(cells)
            leaves.append(cells[outcomes == PROVED, :4])
            return outcomes

    monkeypatch.setattr(bisection, "Examiner", Recorder)
    monkeypatch.setattr(bisection, "_PIECE", 5)
    monkeypatch.setattr(bisection, "_ROUND", 3)

    def valley(t, x, y):
        gap = t.linear([1.0, -0.7], [x, y], 0.1)
        return [(1.0, gap, gap), (1e-3, ONE, ONE)]

    program = scalar_claim(valley)
    outcome = bisection.bisect(program, 10**5, threads=2)
    centres, radii = np.split(np.concatenate(leaves), 2, axis=1)
    assert outcome.complete and len(centres) > 50 and radii.prod(axis=1).sum() == 1
    assert (abs(centres) + radii <= 1).all()
    assert (abs(centres[:, None] - centres) < radii[:, None] + radii).all(axis=2).sum() == len(centres)
    assert not bisection.bisect(program, outcome.cells // 2).complete


def test_the_number_of_threads_changes_nothing(monkeypatch):
    monkeypatch.setattr(bisection, "_PIECE", 32)

    def valley(depth, t, x, y):
        gap = t.linear([1.0, -0.7], [x, y], 0.1234567)
        return [(1.0, gap, gap), (depth, ONE, ONE)]

    for depth, budget in ((1e-7, 10**6), (1e-7, 5000), (-1e-9, 10**6)):
        one, three = (
            bisection.bisect(scalar_claim(partial(valley, depth)), budget, threads=n) for n in (1, 3)
        )
        assert one.cells > 2 * bisection._PIECE and one.complete == (depth > 0 and budget > 5000)
        assert (one.complete, one.cells, one.share) == (three.complete, three.cells, three.share)
        assert np.array_equal(one.stuck, three.stuck)


@pytest.mark.parametrize("entry", [nan, inf, -inf, 1e200, 0.0])
def test_a_broken_basis_proves_nothing(entry):
    metric = claims.Metric(np.eye(2), *map(np.zeros, [(1, 2), 1, (1, 2, 2), 1, 2, (2, 2), 2, 2]))
    program = claims.lower_claim(metric, Box(-np.ones(2), np.ones(2)), 0, 1.5)
    bases = [[entry, 0, 0, 1], [1, 0, 0, entry], [1, entry, entry, 1], [entry] * 4]
    assert PROVED not in Examiner(program)(np.array([[0, 0, 1, 1, *basis] for basis in bases], dtype=float))


def test_a_claim_without_margin_is_given_up_before_its_cells_are_rounded():
    corner = scalar_claim(lambda t, x, y: [(1.0, x, ONE), (1.0, y, ONE), (2.0, ONE, ONE)])
    outcome = bisection.bisect(corner, 20_000)
    assert not outcome.complete
    assert len(outcome.stuck) and (outcome.stuck > -1).all()


def test_only_the_same_claim_is_remembered():
    def line(offset, t, x, _):
        return [(1.0, x, ONE), (offset, ONE, ONE)]

    assert bisection.prove(scalar_claim(partial(line, 1.5)), 100).complete
    assert not bisection.prove(scalar_claim(partial(line, 0.5)), 100).complete
    assert not bisection.prove(scalar_claim(partial(line, 0.5)), 100).complete
    for curve, holds in ((curves.SIGMOID, True), (curves.TANH, False)):
        claim = scalar_claim(lambda t, x, _, curve=curve: [(1.0, t.apply(curve, x), ONE)])
        assert bisection.prove(claim, 100).complete == holds


@pytest.mark.parametrize("false", [None, "rate", "gain", "lower", "upper"])
def test_each_constant_is_held_to_its_true_value(false):
    """x⁺ = x/2 + u/4 with L = 2·e^(x/4), for x in [−1, 2] and u in [−2, 3]."""
    graph = GraphBuilder(1)
    state = graph.state("layer", "x", 1)
    graph.update(state, graph.affine(([[0.5]], state), ([[0.25]], graph.input)))
    true = {
        "rate": 0.5 * np.exp(1.25 / 4),
        "gain": 0.5 * np.exp(1.75 / 4),
        "lower": 2 * np.exp(-1 / 4),
        "upper": 2 * np.exp(2 / 4),
    }
    stated = {k: v * 1.0001 ** (-1 if (k == "lower") != (k == false) else 1) for k, v in true.items()}
    arrays = {"base": [[2]], "directions": [[0]], "offsets": [0], "shapes": [[[0]]], "weights": [0]}
    evidence = MetricEvidence(**arrays, slope=[0.25], bowl=[[0]], cells=10_000, **stated)
    boxes = Box(np.array([-1.0]), np.array([2.0])), Box(np.array([-2.0]), np.array([3.0]))
    if false:
        with pytest.raises(Rejected, match="fails"):
            check_metric(evidence, graph.build(state), *boxes)
    else:
        found = check_metric(evidence, graph.build(state), *boxes)
        assert {name: getattr(found, name) for name in true} == stated
        assert found.metric is None


@pytest.mark.parametrize("false", [None, "rate", "gain", "lower", "upper"])
@pytest.mark.parametrize("shapes", [[], [[[0.0]]]])
@pytest.mark.parametrize("squeeze", [3.0, -3.0])
def test_each_constant_of_a_squeezed_state_is_held_to_its_true_value(squeeze, shapes, false):
    """x⁺ = x/4 + u/8 with L = 2·e^(s/4)·(1 + k²x²)^(−1/4), for x in [−1, 2] and u in [−2, 3]."""
    graph = GraphBuilder(1)
    state = graph.state("layer", "x", 1)
    graph.update(state, graph.affine(([[0.25]], state), ([[0.125]], graph.input)))
    x, u = np.meshgrid(np.linspace(-1, 2, 601), np.linspace(-2, 3, 201))
    before, after = (
        2 * np.exp(np.arcsinh(a) / 4) / (1 + a * a) ** 0.25 for a in (squeeze * x, squeeze * (x / 4 + u / 8))
    )
    true = {
        "rate": (after / before).max() / 4,
        "gain": after.max() / 8,
        "lower": before.min(),
        "upper": before.max(),
    }
    stated = {k: v * 1.001 ** (-1 if (k == "lower") != (k == false) else 1) for k, v in true.items()}
    arrays = {"base": [[2]], "directions": [[0]], "offsets": [0], "weights": [0], "bowl": [[0]]}
    evidence = MetricEvidence(
        **arrays, shapes=shapes, slope=[0.25], squeeze=[squeeze], powers=[0.5], cells=10_000, **stated
    )
    boxes = Box(np.array([-1.0]), np.array([2.0])), Box(np.array([-2.0]), np.array([3.0]))
    if false:
        with pytest.raises(Rejected, match={"rate": "contraction"}.get(false, false) + ".* fails"):
            check_metric(evidence, graph.build(state), *boxes)
    else:
        assert check_metric(evidence, graph.build(state), *boxes).rate == stated["rate"]
