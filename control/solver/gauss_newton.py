"""Gauss-Newton on the inputs alone (single shooting), so that every iterate is a plan that can be applied.

The gradient is always exact. The Hessian is kept from one iteration and one solve to the next, and
renewed when progress slows.
"""

from typing import NamedTuple

import numpy as np

from ...models.box import Array
from ...models.kernel.compiling import compiled
from ...models.kernel.interpreter import advance, differentiate, pull_back
from ...models.kernel.tape import Tape
from .riccati import AT_HIGH, AT_LOW, FREE, Curvature, constrained_step, factor_tail

_SHORTEST_STEP = 1e-6
_SLOW = 0.02
"""Progress is slow if a step promises more than this share of what the one before did."""


class Limits(NamedTuple):
    inputs: Array
    """The lower and the upper limit of each input."""
    outputs: Array
    """The lower and the upper limit of each output at each stage, of which there are N + M."""
    penalties: Array
    """For each output, the weight on the square of its excess over the limits."""


class _Candidate(NamedTuple):
    """A plan with its tail, what it leads to, and the halved gradient of each term of its cost.

    The first axis is the interpreter's batch of one.
    """

    inputs: Array
    states: Array
    outputs: Array
    by_input: Array
    by_state: Array
    by_output: Array


@compiled
def minimise(
    narrow: Tape,
    wide: Tape,
    curvature: Curvature,
    limits: Limits,
    given: Array,
    iterations: int,
    tolerance: float,
) -> tuple[float, int, bool, Array, Array, Array]:
    """The cost, the iterations, whether they converged, and the inputs, states and outputs of the best plan.

    `given` is x_0, x̄, ū and a guess at the plan, end to end. The search starts from the cheaper of the guess
    and the constant plan, and takes only steps that lower the cost.
    """
    (horizon, m), n, ends = curvature.held.shape, len(curvature.tail), limits.inputs
    best, trial = _constant_plan(curvature, given), _constant_plan(curvature, given)
    cost = _evaluate(narrow, curvature, limits, given, best)
    for time in range(horizon):
        for i in range(m):
            trial.inputs[0, time, i] = min(max(given[2 * n + (time + 1) * m + i], ends[0, i]), ends[1, i])
    trial_cost = _evaluate(narrow, curvature, limits, given, trial)
    if trial_cost <= cost:
        best, trial, cost = trial, best, trial_cost

    room, held, step = np.empty((2, horizon, m)), np.empty((horizon, m)), np.empty((horizon, m))
    gradient = np.empty_like(best.inputs)
    # States are rounded to about 1e-16 of their size, which hides any smaller gain.
    noise = 0.0
    for i in range(n):
        noise += (
            1e-30 * len(curvature.jacobians) * curvature.state_weights[1, i, i] * (1e-2 + given[n + i] ** 2)
        )

    done, converged, renew, previous = 0, False, np.isnan(curvature.tail[0, 0]), 0.0
    while done < iterations and not converged:
        renew |= _mark_penalised(curvature, limits, best)
        if renew:
            _linearise(wide, curvature, best)
        pull_back(narrow, best.inputs, best.states, best.by_state.copy(), best.by_output, gradient)
        for time in range(horizon):
            for i in range(m):
                gradient[0, time, i] += best.by_input[0, time, i]
                below, above = ends[0, i] - best.inputs[0, time, i], ends[1, i] - best.inputs[0, time, i]
                room[0, time, i], room[1, time, i] = below, above
                held[time, i] = AT_LOW if below == 0 else AT_HIGH if above == 0 else FREE
        promised = constrained_step(curvature, gradient[0], room, held, step)
        negligible = tolerance * cost + noise + np.sqrt(noise * cost)
        converged = promised <= negligible
        if converged:
            break

        share, accepted = 1.0, False
        while not accepted and share > (_SHORTEST_STEP if renew else 0.5):
            for time in range(horizon):
                for i in range(m):
                    moved = best.inputs[0, time, i] + share * step[time, i]
                    if share == 1 and held[time, i] != FREE:
                        moved = held[time, i] * np.inf  # Land on the limit exactly.
                    trial.inputs[0, time, i] = min(max(moved, ends[0, i]), ends[1, i])
            trial_cost = _evaluate(narrow, curvature, limits, given, trial)
            # False for NaN, so an overflow cannot become the plan.
            accepted, share = trial_cost <= cost - 0.25 * share * promised, share / 2
        if accepted:
            best, trial, cost, done = trial, best, trial_cost, done + 1
            # At this pace the next step would be negligible, so its gradient is not worth computing.
            converged = promised * promised <= negligible * previous
        elif renew:
            break
        renew = not accepted or 0 < _SLOW * previous < promised
        previous = promised if accepted else 0.0
    return cost, done, converged, best.inputs[0, :horizon], best.states[0], best.outputs[0]


@compiled
def _constant_plan(curvature: Curvature, given: Array) -> _Candidate:
    (length, p), n, m = curvature.output_weights.shape, len(curvature.tail), len(curvature.input_weight)
    inputs, states, outputs = np.empty((1, length, m)), np.empty((1, length + 1, n)), np.empty((1, length, p))
    for i in range(n):
        states[0, 0, i] = given[i]
    for time in range(length):
        for i in range(m):
            inputs[0, time, i] = given[2 * n + i]
    return _Candidate(
        inputs, states, outputs, np.empty_like(inputs), np.empty_like(states), np.empty_like(outputs)
    )


@compiled
def _evaluate(
    narrow: Tape, curvature: Curvature, limits: Limits, given: Array, candidate: _Candidate
) -> float:
    """Simulate the candidate, fill in its gradients, and return its cost."""
    inputs, states, outputs, by_input, by_state, by_output = candidate
    input_weight, (_, ends, penalties) = curvature.input_weight, limits
    advance(narrow, inputs, states, outputs)
    (horizon, m), errors = curvature.held.shape, np.empty_like(states[0])
    n, cost = errors.shape[1], 0.0
    for time in range(len(errors)):
        for i in range(n):
            errors[time, i] = states[0, time, i] - given[n + i]
    np.dot(errors[:horizon], curvature.state_weights[0], by_state[0, :horizon])
    np.dot(errors[horizon:], curvature.state_weights[1], by_state[0, horizon:])
    for time in range(outputs.shape[1]):
        for i in range(len(penalties)):
            output = outputs[0, time, i]
            excess = output - min(max(output, ends[0, time, i]), ends[1, time, i])
            by_output[0, time, i] = penalties[i] * excess
            cost += penalties[i] * excess**2
    for time in range(horizon):
        for i in range(m):
            pull = 0.0
            for j in range(m):
                pull += input_weight[i, j] * (inputs[0, time, j] - given[2 * n + j])
            by_input[0, time, i] = pull
            cost += pull * (inputs[0, time, i] - given[2 * n + i])
    return cost + np.dot(errors.ravel(), by_state.ravel())


@compiled
def _mark_penalised(curvature: Curvature, limits: Limits, candidate: _Candidate) -> bool:
    """Weigh the outputs that are past their limits. Returns whether that changed the Hessian."""
    weights, by_output, changed = curvature.output_weights, candidate.by_output, False
    for time in range(weights.shape[0]):
        for i in range(weights.shape[1]):
            weight = 0.0 if by_output[0, time, i] == 0 else limits.penalties[i]
            changed |= weight != weights[time, i]
            weights[time, i] = weight
    return changed


@compiled
def _linearise(wide: Tape, curvature: Curvature, candidate: _Candidate) -> None:
    (length, results, arguments), n = curvature.jacobians.shape, len(curvature.tail)
    points, states, inputs = np.empty((length, arguments)), candidate.states, candidate.inputs
    for time in range(length):
        for i in range(arguments):
            points[time, i] = states[0, time, i] if i < n else inputs[0, time, i - n]
    differentiate(wide, points, np.empty((length, results)), curvature.jacobians)
    factor_tail(curvature)
