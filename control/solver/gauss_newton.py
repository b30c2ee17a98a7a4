"""Gauss-Newton on the inputs alone (single shooting), so that every iterate is a plan that can be applied."""

from typing import NamedTuple

import numpy as np

from ...models.box import Array
from ...models.kernel.compiling import compiled
from ...models.kernel.interpreter import advance, differentiate
from ...models.kernel.tape import Tape
from .riccati import AT_HIGH, AT_LOW, FREE, Stages, constrained_step

_SHORTEST_STEP = 1e-6


class Objective(NamedTuple):
    state_weights: Array
    """Q and S."""
    input_weight: Array
    input_limits: Array
    """The lower and the upper limit of each input."""
    output_limits: Array
    """The lower and the upper limit of each output at each stage, of which there are N + M."""
    penalties: Array
    """For each output, the weight on the square of its excess over the limits."""


class _Candidate(NamedTuple):
    """A plan with its tail, and what it leads to. The first axis is the interpreter's batch of one."""

    inputs: Array
    states: Array
    outputs: Array
    pulls: Array
    input_pulls: Array


@compiled
def minimise(
    simulator: Tape,
    differentiator: Tape,
    objective: Objective,
    state: Array,
    target_state: Array,
    target_input: Array,
    plan: Array,
    iterations: int,
    tolerance: float,
) -> tuple[float, int, bool, Array, Array]:
    """Improve `plan` in place. Returns its cost, the iterations, whether they converged, and its trajectory.

    It starts from the cheaper of `plan` and the constant plan, and takes only steps that lower the cost.
    """
    (horizon, m), n, (_, length, p) = plan.shape, len(state), objective.output_limits.shape
    limits = objective.input_limits
    best, trial = (
        _constant(state, target_input, horizon, length, p),
        _constant(state, target_input, horizon, length, p),
    )
    cost = _evaluate(simulator, objective, target_state, target_input, best)
    for time in range(horizon):
        for i in range(m):
            trial.inputs[0, time, i] = min(max(plan[time, i], limits[0, i]), limits[1, i])
    trial_cost = _evaluate(simulator, objective, target_state, target_input, trial)
    if trial_cost <= cost:
        best, trial, cost = trial, best, trial_cost

    points, values = np.empty((length, n + m)), np.empty((length, n + p))
    jacobians, curvatures = np.empty((length, n + p, n + m)), np.empty((length, p))
    room, held, step = np.empty((2, horizon, m)), np.empty((horizon, m)), np.empty((horizon, m))
    # States are rounded to about 1e-16 of their size, which hides any smaller gain.
    noise = 0.0
    for i in range(n):
        noise += 1e-30 * length * objective.state_weights[1, i, i] * (1e-2 + target_state[i] ** 2)

    done, converged = 0, False
    while done < iterations and not converged:
        done += 1
        for time in range(length):
            for i in range(n):
                points[time, i] = best.states[0, time, i]
            for i in range(m):
                points[time, n + i] = best.inputs[0, time, i]
            for i in range(p):
                curvatures[time, i] = 0.0 if best.pulls[time, n + i] == 0 else objective.penalties[i]
        for time in range(horizon):
            for i in range(m):
                below, above = limits[0, i] - best.inputs[0, time, i], limits[1, i] - best.inputs[0, time, i]
                room[0, time, i], room[1, time, i] = below, above
                held[time, i] = AT_LOW if below == 0 else AT_HIGH if above == 0 else FREE
        differentiate(differentiator, points, values, jacobians)
        stages = Stages(
            jacobians,
            objective.state_weights,
            curvatures,
            best.pulls,
            objective.input_weight,
            best.input_pulls,
        )
        promised = -2 * constrained_step(stages, room, held, step)
        converged = promised <= tolerance * cost + noise + np.sqrt(noise * cost)

        share = 1.0
        while share > _SHORTEST_STEP and not converged:
            for time in range(horizon):
                for i in range(m):
                    moved = best.inputs[0, time, i] + share * step[time, i]
                    if share == 1 and held[time, i] != FREE:
                        moved = held[time, i] * np.inf  # Land on the limit exactly.
                    trial.inputs[0, time, i] = min(max(moved, limits[0, i]), limits[1, i])
            trial_cost = _evaluate(simulator, objective, target_state, target_input, trial)
            # False for NaN, so an overflow cannot become the plan.
            if trial_cost <= cost - 0.25 * share * promised:
                best, trial, cost = trial, best, trial_cost
                break
            share /= 2
        if share <= _SHORTEST_STEP:
            break

    for time in range(horizon):
        for i in range(m):
            plan[time, i] = best.inputs[0, time, i]
    return cost, done, converged, best.states[0], best.outputs[0]


@compiled
def _constant(state: Array, inputs: Array, horizon: int, length: int, outputs: int) -> _Candidate:
    n, m = len(state), len(inputs)
    candidate = _Candidate(
        np.empty((1, length, m)),
        np.empty((1, length + 1, n)),
        np.empty((1, length, outputs)),
        np.empty((length, n + outputs)),
        np.empty((horizon, m)),
    )
    for i in range(n):
        candidate.states[0, 0, i] = state[i]
    for time in range(length):
        for i in range(m):
            candidate.inputs[0, time, i] = inputs[i]
    return candidate


@compiled
def _evaluate(
    simulator: Tape, objective: Objective, target_state: Array, target_input: Array, candidate: _Candidate
) -> float:
    """Simulate the candidate. Returns its cost, and fills in the halved gradient of each term."""
    inputs, states, outputs, pulls, input_pulls = candidate
    weights, input_weight, _, limits, penalties = objective
    advance(simulator, inputs, states, outputs)
    (horizon, m), n = input_pulls.shape, len(target_state)
    errors = np.empty((states.shape[1], n))
    for time in range(len(errors)):
        for i in range(n):
            errors[time, i] = states[0, time, i] - target_state[i]
    weighted = np.empty_like(errors)
    np.dot(errors[:horizon], weights[0], weighted[:horizon])
    np.dot(errors[horizon:], weights[1], weighted[horizon:])
    cost = np.dot(errors.ravel(), weighted.ravel())
    for time in range(len(pulls)):
        for i in range(n):
            pulls[time, i] = weighted[time + 1, i]
        for i in range(len(penalties)):
            output = outputs[0, time, i]
            excess = output - min(max(output, limits[0, time, i]), limits[1, time, i])
            pulls[time, n + i] = penalties[i] * excess
            cost += penalties[i] * excess**2
    for time in range(horizon):
        for i in range(m):
            pull = 0.0
            for j in range(m):
                pull += input_weight[i, j] * (inputs[0, time, j] - target_input[j])
            input_pulls[time, i] = pull
            cost += pull * (inputs[0, time, i] - target_input[i])
    return cost
