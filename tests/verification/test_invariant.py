"""The state box on graphs where shrinking alone does not find it."""

import numpy as np
import pytest
from odd_graphs import odd_graph
from random_models import unit_range, within

from rnncert.models import Box, GraphBuilder, ReadOptions, step
from rnncert.verification.checker import issue_refutation
from rnncert.verification.evidence import Rejected
from rnncert.verification.interval import Interval
from rnncert.verification.invariant import attracting_range, require_complete, require_invariant, state_box
from rnncert.verification.orbit import Orbit

UNIT = Box([-1.0], [1.0])


def scalar(update):
    graph = GraphBuilder(1)
    state = graph.state("cell", "x", 1)
    graph.update(state, update(graph, state))
    return graph.build(None)


@pytest.mark.parametrize("seed", [0, 19, 178, 376, 420])
@pytest.mark.parametrize("covered", [False, True])
def test_the_checker_accepts_its_own_box(seed, covered):
    model, rng = odd_graph(seed), np.random.default_rng(0)
    inputs, cover = unit_range(model), Box([-0.7] * model.state_size, [0.9] * model.state_size)
    box = state_box(model, inputs, cover if covered else None)
    require_invariant(model, box, inputs)
    require_complete(model, box, inputs)
    assert box.contains(cover) or not covered
    assert box.contains(step(model, within(box, rng, 200), within(inputs, rng, 200))[0])


def test_no_proof_gets_a_box_without_the_counterexample():
    """x⁺ = x²/2 + 6·10⁹ s with a tiny s: whether x can be bounded depends on the slack around s."""
    graph = GraphBuilder(1)
    tiny, state = graph.state("lower", "s", 1), graph.state("upper", "x", 1)
    graph.update(tiny, graph.scale(graph.input, 1e-12))
    graph.update(state, graph.affine(([[0.5]], graph.product(state, state)), ([[6e9]], tiny)))
    model, basin = graph.build(None), Box([-3e-11, -0.3], [3e-11, 0.3])
    issue_refutation(model, UNIT, Orbit(inputs=[[0.0]], states=[[0.0, 2.0]]), ReadOptions())
    require_invariant(model, basin, UNIT)
    with pytest.raises(Rejected, match="leaves out"):
        require_complete(model, basin, UNIT)


def test_an_orbit_beyond_a_grown_box_refutes_nothing():
    model = scalar(lambda graph, x: graph.affine(([[0.5]], graph.product(x, x)), ([[0.1]], graph.input)))
    assert state_box(model, UNIT).high < 0.2
    with pytest.raises(Rejected, match="inside the state box"):
        issue_refutation(model, UNIT, Orbit(inputs=[[0.0]], states=[[2.0]]), ReadOptions())


@pytest.mark.parametrize(
    "update",
    [
        lambda graph, x: graph.affine(([[-0.9]], x), ([[1.0]], graph.input)),
        lambda graph, x: graph.add(graph.product(graph.constant([-0.9]), x), graph.input),
        lambda graph, x: graph.affine(([[2.0]], x), ([[1.0]], graph.input)),
        lambda graph, x: graph.affine(([[0.45]], x), ([[0.45]], x), ([[1.0]], graph.input)),
        lambda graph, x: graph.scale(graph.affine(([[0.3]], x), ([[0.34]], graph.input)), 3.0),
        lambda graph, x: graph.product(graph.constant([3.0]), graph.affine(([[0.3]], x), ([[0.34]], 0))),
    ],
    ids=["negative leak", "negative factor", "growth", "two leaks", "scaled", "multiplied"],
)
def test_a_leak_that_lets_the_state_out(update):
    model = scalar(update)
    with pytest.raises(Rejected, match="invariant"):
        require_invariant(model, Box([-9.9], [9.9]), UNIT)


def test_shared_signals_are_followed_once():
    def update(graph, signal):
        for _ in range(6):
            signal = graph.affine(*[([[0.02]], signal)] * 40, bias=[1.0])
        return signal

    assert attracting_range(scalar(update), Interval([-9.0], [9.0]), Interval.of(UNIT)).contains(5.0)
