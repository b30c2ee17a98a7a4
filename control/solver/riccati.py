"""The Gauss-Newton step: a quadratic programme with input limits, solved by Riccati recursions.

Stage t maps a change in (x_t, u_t) to one in (x_{t+1}, y_t), and its cost is on the latter, so that a step
backwards is the same in the horizon and in the tail. Factoring takes O(n³) a stage and a solve O(n²), so
the factors are kept for as long as they serve.
"""

from typing import Any, NamedTuple

import numpy as np

from ...models.box import Array
from ...models.kernel.compiling import compiled

FREE, AT_LOW, AT_HIGH = 0.0, -1.0, 1.0
_START: Any = np.int64(0)  # A literal 0 would compile the sweep a second time.


class Curvature(NamedTuple):
    """The Gauss-Newton Hessian of half the cost, along some trajectory."""

    state_weights: Array
    """Q and S."""
    input_weight: Array
    output_weights: Array
    """The second derivative of each stage's cost by each output."""
    jacobians: Array
    """[[A, B], [C, D]] of each stage."""
    tail: Array
    """The Hessian by x_N of the cost after step N."""
    rows: Array
    """For each input, its row of the stage's Hessian at the moment when it is eliminated."""
    held: Array
    """Which inputs `rows` takes to be at a limit."""


@compiled
def factor_tail(curvature: Curvature) -> None:
    """Call this when the Jacobians have changed. It also marks `rows` as out of date."""
    curvature.tail.fill(0.0)
    _sweep_back(curvature, len(curvature.jacobians), len(curvature.rows), curvature.tail)
    curvature.held.fill(np.nan)


@compiled
def constrained_step(curvature: Curvature, gradient: Array, room: Array, held: Array, step: Array) -> float:
    """Fill `step`, with room[0] ≤ step ≤ room[1], and return the fall in cost that it promises.

    `held` marks the inputs at a limit: a guess on entry, and the answer on return. Block principal
    pivoting corrects all wrong marks at once while that helps, and else one at a time, which must end.
    """
    horizon, m = step.shape
    wanted, fewest, patience, promised = np.empty_like(held), held.size + 1, 0, 0.0
    for _ in range(10 * held.size + 10):
        factored = True
        for time in range(horizon):
            for i in range(m):
                factored &= abs(curvature.held[time, i]) == abs(held[time, i])
                curvature.held[time, i] = held[time, i]
        if not factored:
            _sweep_back(curvature, horizon, _START, curvature.tail.copy())
        promised = _solve_back(curvature, gradient, room, step)
        wrong, last = _solve_forward(curvature, room, step, wanted)
        if wrong == 0:
            break
        fewest, patience = (wrong, 3) if wrong < fewest else (fewest, patience - 1)
        for index in range(held.size):
            if patience > 0 or index == last:
                held[index // m, index % m] = wanted[index // m, index % m]
    return promised


@compiled
def _sweep_back(curvature: Curvature, start: int, stop: int, value: Array) -> None:
    """Carry `value`, the Hessian of the cost-to-go, from time `start` back to `stop`."""
    state_weights, input_weight, output_weights, jacobians, _, rows, held = curvature
    (horizon, m), (_, results, arguments), n = held.shape, jacobians.shape, len(value)
    cost, product, hessian = (
        np.zeros((results, results)),
        np.empty((results, arguments)),
        np.empty((arguments, arguments)),
    )
    for time in range(start - 1, stop - 1, -1):
        weight = 0 if time + 1 < horizon else 1
        for i in range(n):
            for j in range(n):
                cost[i, j] = value[i, j] + state_weights[weight, i, j]
        for i in range(n, results):
            cost[i, i] = output_weights[time, i - n]
        np.dot(cost, jacobians[time], product)
        np.dot(jacobians[time].T, product, hessian)
        if time < horizon:
            for i in range(m):
                for j in range(m):
                    hessian[n + i, n + j] += input_weight[i, j]
            # Eliminate the inputs, last first. A free one is minimised over, and a held one drops out.
            for i in range(m - 1, -1, -1):
                for j in range(arguments):
                    rows[time, i, j] = hessian[n + i, j]
                for j in range(n + i if held[time, i] == FREE else 0):
                    share = rows[time, i, j] / rows[time, i, n + i]
                    for k in range(n + i):
                        hessian[j, k] -= share * rows[time, i, k]
        for i in range(n):
            for j in range(n):
                value[i, j] = hessian[i, j]


@compiled
def _solve_back(curvature: Curvature, gradient: Array, room: Array, slopes: Array) -> float:
    """Fill in each input's slope at the moment when it is eliminated. Returns the fall in cost."""
    jacobians, rows, held = curvature.jacobians, curvature.rows, curvature.held
    horizon, m, arguments = rows.shape
    n, later, pull, fall = arguments - m, np.zeros(arguments), np.zeros(arguments), 0.0
    for time in range(horizon - 1, -1, -1):
        for j in range(arguments):
            later[j], pull[j] = pull[j], 0.0 if j < n else gradient[time, j - n]
        for i in range(n):
            for j in range(arguments):
                pull[j] += later[i] * jacobians[time, i, j]
        for i in range(m - 1, -1, -1):
            slope, bend, mark = pull[n + i], rows[time, i, n + i], held[time, i]
            move = -slope / bend if mark == FREE else room[0 if mark == AT_LOW else 1, time, i]
            for j in range(n + i):
                pull[j] += move * rows[time, i, j]
            slopes[time, i] = slope
            fall -= move * (2 * slope + move * bend)
    return fall


@compiled
def _solve_forward(curvature: Curvature, room: Array, step: Array, wanted: Array) -> tuple[int, int]:
    """Turn the slopes in `step` into moves. Returns how many marks are not as `wanted`, and the last."""
    jacobians, rows, held = curvature.jacobians, curvature.rows, curvature.held
    horizon, m, arguments = rows.shape
    n, wrong, last = arguments - m, 0, -1
    change = np.zeros((horizon + 1, arguments))
    for time in range(horizon):
        for i in range(m):
            slope, mark = step[time, i], held[time, i]
            for j in range(n + i):
                slope += rows[time, i, j] * change[time, j]
            best, low, high = -slope / rows[time, i, n + i], room[0, time, i], room[1, time, i]
            change[time, n + i] = step[time, i] = best if mark == FREE else low if mark == AT_LOW else high
            # Without the slack, rounding could free and hold an input by turns.
            slack = 1e-12 * (high - low) * (1.0 if mark == FREE else -1.0)
            side = AT_LOW if best < low - slack else AT_HIGH if best > high + slack else FREE
            wanted[time, i] = side if mark in (FREE, side) else FREE
            if wanted[time, i] != mark:
                wrong, last = wrong + 1, time * m + i
        for i in range(n):
            total = 0.0
            for j in range(arguments):
                total += jacobians[time, i, j] * change[time, j]
            change[time + 1, i] = total
    return wrong, last
