from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_models import KINDS, models, random_model, unit_range
from scipy.optimize import lsq_linear, minimize

from rnncert.control.equilibrium import Equilibrium
from rnncert.control.solver.problem import Cost, Solver
from rnncert.models import GraphBuilder
from rnncert.models.simulation import rollout


def random_problem(model, seed, horizon=6, tail=3):
    """Full weight matrices, and a start far enough from the target for the input limits to bite."""
    rng = np.random.default_rng(seed)

    def weight(size, scale):
        root = rng.normal(size=(size, size))
        return scale * (root @ root.T + 0.1 * np.eye(size))

    n, m = model.state_size, model.input_size
    cost = Cost(weight(n, 1.0), weight(m, 0.01), weight(n, 3.0), horizon, tail)
    inputs = rng.uniform(-0.9, 0.9, m)
    state = rollout(model, np.tile(inputs, (60, 1))).states[-1]
    return cost, rng.uniform(-1, 1, n), Equilibrium(state, inputs, None, None, None)


def plan_cost(model, cost, state, target, plan):
    errors = (
        rollout(model, np.vstack([plan, np.tile(target.input, (cost.tail, 1))]), state).states - target.state
    )
    parts = [
        (errors[: cost.horizon], cost.state_weight),
        (plan - target.input, cost.input_weight),
        (errors[cost.horizon :], cost.terminal_weight),
    ]
    return sum(np.einsum("ti,ij,tj", rows, weight, rows) for rows, weight in parts)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("relu", "hard_gru")])
def test_a_general_optimiser_cannot_improve_the_plan(kind):
    model = random_model(kind, inputs=2)
    cost, state, target = random_problem(model, seed=1)
    plan = Solver(model, unit_range(model), cost, iterations=300).solve(state, target)
    assert plan.converged
    polished = minimize(
        lambda flat: plan_cost(model, cost, state, target, flat.reshape(-1, 2)),
        plan.inputs.ravel(),
        bounds=[(-1, 1)] * plan.inputs.size,
    )
    assert plan.cost == pytest.approx(polished.fun, rel=1e-6)


def linear_problem(seed, states, inputs, horizon, tail, price):
    """A solver, its arguments, and the least cost by dense bounded least squares."""
    rng, graph = np.random.default_rng(seed), GraphBuilder(inputs)
    dynamics, state = rng.normal(size=(states, states)), graph.state("lag", "x", states)
    dynamics *= 0.97 / abs(np.linalg.eigvals(dynamics)).max()
    graph.update(state, graph.affine((dynamics, state), (0.1 * rng.normal(size=(states, inputs)), 0)))
    model = graph.build(state)
    cost, start, target = random_problem(model, seed, horizon, tail)
    cost = replace(cost, input_weight=price * cost.input_weight)

    def residuals(flat):
        plan = flat.reshape(horizon, inputs)
        errors = rollout(model, [*plan, *[target.input] * tail], 3 * start).states - target.state
        parts = [
            (errors[:horizon], cost.state_weight),
            (plan - target.input, cost.input_weight),
            (errors[horizon:], cost.terminal_weight),
        ]
        return np.concatenate([(rows @ np.linalg.cholesky(weight)).ravel() for rows, weight in parts])

    origin = residuals(np.zeros(horizon * inputs))
    slopes = np.array([residuals(unit) - origin for unit in np.eye(horizon * inputs)]).T
    least = 2 * lsq_linear(slopes, -origin, (-1, 1), "bvls", 1e-14, max_iter=10_000).cost
    return Solver(model, unit_range(model), cost), (3 * start, target), least


@given(
    *(st.integers(low, high) for low, high in [(0, 1000), (1, 5), (1, 4), (1, 12), (0, 30)]),
    st.sampled_from([1e-4, 1.0, 100.0]),
)
def test_one_iteration_solves_a_linear_problem_with_limits(seed, states, inputs, horizon, tail, price):
    solver, arguments, least = linear_problem(seed, states, inputs, horizon, tail, price)
    assert solver.solve(*arguments, iterations=1).cost == pytest.approx(least, rel=1e-7)


@given(models(), st.integers(0, 1000), st.integers(0, 3), st.integers(1, 8), st.integers(0, 4))
def test_any_iteration_limit_beats_the_guess_and_the_constant_plan(model, seed, iterations, horizon, tail):
    cost, state, target = random_problem(model, seed, horizon, tail)
    solver, limits = Solver(model, unit_range(model), cost), unit_range(model)
    for guess in (limits.sample(np.random.default_rng(seed), horizon), solver.solve(state, target).inputs):
        plan = solver.solve(state, target, guess, iterations=iterations)
        assert limits.contains(plan.inputs)
        assert plan.cost == pytest.approx(plan_cost(model, cost, state, target, plan.inputs), rel=1e-9)
        for rival in (guess, np.tile(target.input, (horizon, 1))):
            assert plan.cost <= plan_cost(model, cost, state, target, rival) * (1 + 1e-9)


def test_nan_never_reaches_the_plan():
    model = random_model("gru_after")
    cost, state, target = random_problem(model, seed=0)
    solver = Solver(model, unit_range(model), cost)
    for start, guess in ((state * np.nan, None), (state, np.full((cost.horizon, 1), np.nan))):
        assert unit_range(model).contains(solver.solve(start, target, guess).inputs)


def test_wrong_shapes_do_not_reach_compiled_code():
    model = random_model("rnn")
    cost, state, target = random_problem(model, seed=0)
    with pytest.raises(ValueError, match="shape"):
        Solver(model, unit_range(model), cost).solve(state[:-1], target)
