"""The Gauss-Newton step: a quadratic programme with input limits, solved by Riccati recursions.

It minimises 2 gᵀd + dᵀH d over the moves d of the inputs. Stage t maps a change in (x_t, u_t) to one in
(x_{t+1}, y_t), and its cost is on the latter, so that a step backwards is the same in the horizon and in the
tail. Factoring takes O(n³) a stage and a solve O(n²), so the factors are kept for as long as they serve.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from ...models.box import Array

FREE, AT_LOW, AT_HIGH = 0.0, -1.0, 1.0
_PATIENCE = 3
"""How many times in a row all wrong marks are corrected at once without their number reaching a new low."""

# Numba optimises a function again inside each of its callers, so one with a single caller is never compiled
# alone. The others are compiled without the wrappers through which Python would call them.
inlined = njit(inline="always")
shared = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)  # pyright: ignore


class Curvature(NamedTuple):
    """The Gauss-Newton Hessian H of half the cost, along some trajectory."""

    state_weights: Array
    """Q and S."""
    input_weight: Array
    output_weights: Array
    """The second derivative of each stage's cost by each output."""
    jacobians: Array
    """[[A, B], [C, D]] of the N stages of the horizon. Those of the tail pass through here, N at a time."""
    values: Array
    """The Hessian by x_t of the cost after it, for t up to N. They are NaN until the first linearisation."""
    rows: Array
    """For each input, its row of the stage's Hessian at the moment when it is eliminated."""
    factored: Array
    """The marks for which `rows` holds, or NaN if it is out of date."""
    # The rest is room to work in.
    stage_cost: Array
    product: Array
    hessian: Array
    vectors: Array

    @staticmethod
    def of(state_weights: Array, input_weight: Array, outputs: int, horizon: int, tail: int) -> "Curvature":
        n, m = state_weights.shape[1], len(input_weight)
        return Curvature(
            state_weights=state_weights,
            input_weight=input_weight,
            output_weights=np.zeros((horizon + tail, outputs)),
            jacobians=np.empty((horizon, n + outputs, n + m)),
            values=np.full((horizon + 1, n, n), np.nan),
            rows=np.empty((horizon, m, n + m)),
            factored=np.full((horizon, m), np.nan),
            stage_cost=np.zeros((n + outputs, n + outputs)),
            product=np.empty((n + outputs, n + m)),
            hessian=np.empty((n + m, n + m)),
            vectors=np.empty((horizon + 1, n + m)),
        )


class Step(NamedTuple):
    """A move of each input at each stage of the horizon."""

    gradient: Array
    """g, for the tail's stages too, and with the interpreter's batch of one as its first axis."""
    room: Array
    """The least and the largest move."""
    held: Array
    """Which moves end at a limit."""
    wanted: Array
    """The marks that the moves call for."""
    moves: Array
    feasible: Array
    """Moves within the room that agree with `held`."""


@inlined
def constrained_step(curvature: Curvature, step: Step) -> float:
    """Fill in the best moves within the room, and return the fall in cost that they promise.

    `held` is a guess on entry, and the answer on return. Correcting all wrong marks at once is usually
    quickest, but may cycle. So once that stops helping, this is the primal active-set method, whose cost
    falls and which therefore ends. If rounding keeps it from ending, the result is NaN.
    """
    held, factored = step.held, curvature.factored
    horizon, m = held.shape
    fewest, patience = held.size + 1, 0
    for _ in range(10 * held.size + 10):
        stale: Any = np.int64(0)  # A literal would compile the sweep a second time.
        for time in range(horizon):
            for i in range(m):
                stale = stale if abs(factored[time, i]) == abs(held[time, i]) else time + 1
                factored[time, i] = held[time, i]
        if stale:
            sweep_back(curvature, stale, stale)
        promised = _solve_back(curvature, step)
        wrong = _solve_forward(curvature, step)
        if wrong == 0:
            return promised
        fewest, patience = (wrong, _PATIENCE) if wrong < fewest else (fewest, patience - 1)
        _correct_marks(step, patience <= 0)
    return np.nan


@inlined
def _correct_marks(step: Step, careful: bool) -> None:
    """Take `feasible` toward the moves. If `careful`, stop at the first limit and change only that mark."""
    _, room, held, wanted, moves, feasible = step
    (horizon, m), share, blocking = held.shape, 1.0, -1
    for time in range(horizon if careful else 0):
        for i in range(m):
            if held[time, i] == FREE and wanted[time, i] != FREE:
                limit, start = room[0 if wanted[time, i] == AT_LOW else 1, time, i], feasible[time, i]
                reach = (limit - start) / (moves[time, i] - start)
                if reach < share:
                    share, blocking = reach, time * m + i
    for time in range(horizon):
        for i in range(m):
            move = moves[time, i]
            if blocking >= 0:
                move = feasible[time, i] + share * (move - feasible[time, i])
            feasible[time, i] = min(max(move, room[0, time, i]), room[1, time, i])
            if blocking < 0 or blocking == time * m + i:
                held[time, i] = wanted[time, i]


@shared
def sweep_back(curvature: Curvature, end: int, count: int) -> None:
    """Carry the Hessian of the cost-to-go from time `end` back through the first `count` Jacobians.

    All stages of the tail share the last of the `values`. Those of the horizon also fill `rows`.
    """
    state_weights, input_weight, output_weights, jacobians, values, rows, held, cost, product, hessian, _ = (
        curvature
    )
    (horizon, m), n = held.shape, values.shape[1]
    for stage in range(count - 1, -1, -1):
        time = end - count + stage
        later, weight = min(time + 1, horizon), 0 if time + 1 < horizon else 1
        for i in range(n):
            for j in range(n):
                cost[i, j] = values[later, i, j] + state_weights[weight, i, j]
        for i in range(n, len(cost)):
            cost[i, i] = output_weights[time, i - n]
        np.dot(cost, jacobians[stage], product)
        np.dot(jacobians[stage].T, product, hessian)
        if time < horizon:
            for i in range(m):
                for j in range(m):
                    hessian[n + i, n + j] += input_weight[i, j]
            # Eliminate the inputs, last first. A free one is minimised over, and a held one drops out.
            for i in range(m - 1, -1, -1):
                row = rows[time, i]
                for j in range(n + m):
                    row[j] = hessian[n + i, j]
                for j in range(n + i if held[time, i] == FREE else 0):
                    share = row[j] / row[n + i]
                    for k in range(n + i):
                        hessian[j, k] -= share * row[k]
        for i in range(n):
            for j in range(n):
                values[min(time, horizon), i, j] = hessian[i, j]


@inlined
def _solve_back(curvature: Curvature, step: Step) -> float:
    """Put each input's slope, at the moment when it is eliminated, in `moves`. Returns the fall in cost."""
    jacobians, rows, pulls = curvature.jacobians, curvature.rows, curvature.vectors
    gradient, room, held, _, slopes, _ = step
    horizon, m, arguments = rows.shape
    n, fall = arguments - m, 0.0
    for time in range(horizon - 1, -1, -1):
        pull = pulls[time]
        for j in range(arguments):
            pull[j] = 0.0 if j < n else gradient[0, time, j - n]
        for i in range(n if time + 1 < horizon else 0):
            later = pulls[time + 1, i]
            for j in range(arguments):
                pull[j] += later * jacobians[time, i, j]
        for i in range(m - 1, -1, -1):
            slope, bend, mark = pull[n + i], rows[time, i, n + i], held[time, i]
            move = -slope / bend if mark == FREE else room[0 if mark == AT_LOW else 1, time, i]
            for j in range(n + i):
                pull[j] += move * rows[time, i, j]
            slopes[time, i] = slope
            fall -= move * (2 * slope + move * bend)
    return fall


@inlined
def _solve_forward(curvature: Curvature, step: Step) -> int:
    """Turn the slopes into moves. Returns how many marks are not as `wanted`."""
    jacobians, rows, change = curvature.jacobians, curvature.rows, curvature.vectors
    _, room, held, wanted, moves, _ = step
    horizon, m, arguments = rows.shape
    n, wrong = arguments - m, 0
    for i in range(n):
        change[0, i] = 0.0
    for time in range(horizon):
        for i in range(m):
            slope, mark = moves[time, i], held[time, i]
            for j in range(n + i):
                slope += rows[time, i, j] * change[time, j]
            best, low, high = -slope / rows[time, i, n + i], room[0, time, i], room[1, time, i]
            change[time, n + i] = moves[time, i] = best if mark == FREE else low if mark == AT_LOW else high
            # Without the slack, rounding could free and hold an input by turns.
            slack = 1e-12 * (high - low) * (1.0 if mark == FREE else -1.0)
            side = AT_LOW if best < low - slack else AT_HIGH if best > high + slack else FREE
            # A held input that belongs at its other limit is freed first.
            wanted[time, i] = side if mark * side >= 0 else FREE
            wrong += wanted[time, i] != mark
        for i in range(n):
            total = 0.0
            for j in range(arguments):
                total += jacobians[time, i, j] * change[time, j]
            change[time + 1, i] = total
    return wrong
