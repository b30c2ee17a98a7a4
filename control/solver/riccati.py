"""The Gauss-Newton step: a linear-quadratic problem with input limits, solved by Riccati recursions.

Stage t maps a change in (x_t, u_t) to one in (x_{t+1}, y_t). Its cost is on the latter, so that a step
backwards is the same in the horizon and in the tail. All costs here are halved.
"""

from typing import NamedTuple

import numpy as np

from ...models.box import Array
from ...models.kernel.compiling import compiled

FREE, AT_LOW, AT_HIGH = 0.0, -1.0, 1.0
_START = np.int64(0)  # A literal 0 would compile the sweep a second time.


class Stages(NamedTuple):
    jacobians: Array
    """[[A, B], [C, D]] of each stage."""
    state_weights: Array
    """Q and S."""
    output_weights: Array
    """The curvature of each stage's cost in each output."""
    pulls: Array
    """The gradient of each stage's cost in (x_{t+1}, y_t)."""
    input_weight: Array
    input_pulls: Array


@compiled
def constrained_step(stages: Stages, room: Array, held: Array, step: Array) -> float:
    """Fill `step`, with room[0] ≤ step ≤ room[1], and return the change in cost that the model predicts.

    `held` marks the inputs at a limit: a guess on entry, and the answer on return. Block principal
    pivoting corrects all wrong marks at once while that helps, and else one at a time, which must end.
    """
    (horizon, m), n = step.shape, stages.state_weights.shape[1]
    # A quadratic in z is held as one symmetric matrix over (z, 1).
    tail, rows = np.zeros((n + 1, n + 1)), np.empty((horizon, m, n + m + 1))
    _sweep_back(stages, len(stages.jacobians), horizon, tail, room, held, rows)
    wanted, fewest, patience, change = np.empty_like(held), held.size + 1, 0, 0.0
    for _ in range(10 * held.size + 10):
        value = tail.copy()
        _sweep_back(stages, horizon, _START, value, room, held, rows)
        change = value[n, n] / 2
        wrong, last = _sweep_forward(stages.jacobians, rows, room, held, step, wanted)
        if wrong == 0:
            break
        fewest, patience = (wrong, 3) if wrong < fewest else (fewest, patience - 1)
        for index in range(held.size):
            if patience > 0 or index == last:
                held[index // m, index % m] = wanted[index // m, index % m]
    return change


@compiled
def _sweep_back(
    stages: Stages, start: int, stop: int, value: Array, room: Array, held: Array, rows: Array
) -> None:
    """Carry the cost-to-go `value` from time `start` back to `stop`, keeping the inputs' Hessian rows."""
    (horizon, m), n, results = held.shape, len(value) - 1, stages.jacobians.shape[1]
    one = n + m
    jacobian, cost = np.zeros((results + 1, one + 1)), np.zeros((results + 1, results + 1))
    product, hessian = np.empty_like(jacobian), np.empty((one + 1, one + 1))
    jacobian[results, one] = 1.0
    jacobians, weights, pulls = stages.jacobians, stages.state_weights, stages.pulls
    for time in range(start - 1, stop - 1, -1):
        weight = 0 if time + 1 < horizon else 1
        for i in range(results):
            for j in range(one):
                jacobian[i, j] = jacobians[time, i, j]
            cost[i, results] = cost[results, i] = pulls[time, i] + (value[i, n] if i < n else 0.0)
        for i in range(n):
            for j in range(n):
                cost[i, j] = value[i, j] + weights[weight, i, j]
        for i in range(n, results):
            cost[i, i] = stages.output_weights[time, i - n]
        cost[results, results] = value[n, n]
        np.dot(cost, jacobian, product)
        np.dot(jacobian.T, product, hessian)

        if time < horizon:
            for i in range(m):
                hessian[n + i, one] += stages.input_pulls[time, i]
                for j in range(m):
                    hessian[n + i, n + j] += stages.input_weight[i, j]
            # Eliminate the inputs, last first. A free one is minimised over, a held one substituted.
            for i in range(m - 1, -1, -1):
                at = n + i
                for j in range(one + 1):
                    rows[time, i, j] = hessian[at, j]
                curvature, slope = hessian[at, at], hessian[at, one]
                if held[time, i] == FREE:
                    move = -slope / curvature
                    for j in range(at):
                        share = rows[time, i, j] / curvature
                        for k in range(at):
                            hessian[j, k] -= share * rows[time, i, k]
                else:
                    move = room[0 if held[time, i] == AT_LOW else 1, time, i]
                for j in range(at):
                    hessian[j, one] += move * rows[time, i, j]
                hessian[one, one] += move * (2 * slope + move * curvature)
        for i in range(n):
            for j in range(n):
                value[i, j] = hessian[i, j]
            value[i, n] = hessian[i, one]
        value[n, n] = hessian[one, one]


@compiled
def _sweep_forward(
    jacobians: Array, rows: Array, room: Array, held: Array, step: Array, wanted: Array
) -> tuple[int, int]:
    """Fill `step` and the marks that it calls for. Returns how many differ from `held`, and the last."""
    (horizon, m), one = step.shape, jacobians.shape[2]
    n, wrong, last = one - m, 0, -1
    change, following = np.zeros(one), np.zeros(one)
    for time in range(horizon):
        for i in range(m):
            at, slope, mark = n + i, rows[time, i, one], held[time, i]
            for j in range(at):
                slope += rows[time, i, j] * change[j]
            best, low, high = -slope / rows[time, i, at], room[0, time, i], room[1, time, i]
            change[at] = step[time, i] = best if mark == FREE else low if mark == AT_LOW else high
            # Without the slack, rounding could free and hold an input by turns.
            slack = 1e-12 * (high - low) * (1.0 if mark == FREE else -1.0)
            side = AT_LOW if best < low - slack else AT_HIGH if best > high + slack else FREE
            wanted[time, i] = side if mark == FREE or side == mark else FREE
            if wanted[time, i] != mark:
                wrong, last = wrong + 1, time * m + i
        for i in range(n):
            total = 0.0
            for j in range(one):
                total += jacobians[time, i, j] * change[j]
            following[i] = total
        change, following = following, change
    return wrong, last
