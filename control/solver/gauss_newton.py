"""Gauss-Newton on the inputs alone (single shooting), so that every iterate is a plan that can be applied.

The gradient is always exact. The Hessian is kept from one iteration and one solve to the next, and
renewed when progress slows.

For a short compile, nothing here allocates, and only `minimise` calls the interpreter.
"""

from typing import Any, NamedTuple

import numpy as np

from ...models.box import Array
from ...models.kernel.compiling import compiled
from ...models.kernel.interpreter import advance, differentiate, pull_back
from ...models.kernel.tape import Tape
from .riccati import AT_HIGH, AT_LOW, FREE, Curvature, Step, constrained_step, inlined, shared, sweep_back

_FIRST: Any = np.int64(0)  # A literal would compile each function that takes it a second time.
_SHORTEST_STEP = 1e-6
_SLOW = 0.02
"""Progress is slow if a step promises more than this share of what the one before did."""


class Goal(NamedTuple):
    """What the cost is measured from, and the limits."""

    state: Array
    input: Array
    input_limits: Array
    """The lower and the upper limit of each input."""
    output_limits: Array
    """The lower and the upper limit of each output at each stage, of which there are N + M."""
    penalties: Array
    """For each output, the weight on the square of its excess over the limits."""


class Candidates(NamedTuple):
    """Two plans with their tails, the best and a trial, and what each leads to."""

    inputs: Array
    states: Array
    outputs: Array
    by_state: Array
    """The halved gradient of each stage's cost."""
    by_output: Array
    # The rest is room to work in.
    errors: Array
    results: Array

    @staticmethod
    def of(states: int, inputs: int, outputs: int, horizon: int, tail: int) -> "Candidates":
        length = horizon + tail
        return Candidates(
            inputs=np.empty((2, length, inputs)),
            states=np.empty((2, length + 1, states)),
            outputs=np.empty((2, length, outputs)),
            by_state=np.empty((2, length + 1, states)),
            by_output=np.empty((2, length, outputs)),
            errors=np.empty((length + 1, states)),
            results=np.empty((horizon, states + outputs)),
        )


@compiled
def minimise(
    narrow: Tape,
    wide: Tape,
    curvature: Curvature,
    goal: Goal,
    plans: Candidates,
    step: Step,
    iterations: int,
    tolerance: float,
) -> tuple[int, float, int, bool]:
    """Improve the cheaper of the two plans, by steps that lower the cost.

    Returns which of the two is the best at the end, its cost, the iterations, and whether they converged.
    """
    inputs, states, outputs, by_state, by_output, _, results = plans
    horizon, length = len(step.moves), inputs.shape[1]
    advance(narrow, inputs, states, outputs)
    best, cost = _FIRST, _cost(curvature, goal, plans, _FIRST)
    found = _cost(curvature, goal, plans, 1 - best)
    # False for NaN, here and below, so an overflow cannot become the plan.
    if found <= cost:
        best, cost = 1 - best, found
    # States are rounded to about 1e-16 of their size, which hides any smaller gain.
    noise = 0.0
    for i in range(len(goal.state)):
        noise += 1e-30 * length * curvature.state_weights[1, i, i] * (1e-2 + goal.state[i] ** 2)

    done, converged, previous = 0, False, 0.0
    renew, accepted = np.isnan(curvature.values[-1, 0, 0]), iterations > 0
    while done < iterations and not converged:
        kept, tried = slice(best, best + 1), slice(1 - best, 2 - best)
        renew |= _mark_penalised(curvature, goal, by_output[best])
        end = length * renew
        while end:
            count = min(horizon, end - horizon) if end > horizon else horizon
            _gather(curvature, inputs[best], states[best], end, count)
            differentiate(wide, curvature.vectors[:count], results, curvature.jacobians)
            if end > horizon:
                sweep_back(curvature, end, count)
            end -= count
        if accepted:
            pull_back(narrow, inputs[kept], states[kept], by_state[kept], by_output[kept], step.gradient)
        _prepare(curvature, goal, inputs[best], step, accepted)
        promised = constrained_step(curvature, step)
        negligible = tolerance * cost + noise + np.sqrt(noise * cost)
        converged = promised <= negligible
        if converged:
            break

        share, accepted = 1.0, False
        while not accepted and share > (_SHORTEST_STEP if renew else 0.5):
            _move(goal, step, share, inputs[best], inputs[1 - best])
            advance(narrow, inputs[tried], states[tried], outputs[tried])
            found = _cost(curvature, goal, plans, 1 - best)
            accepted, share = found <= cost - 0.25 * share * promised, share / 2
        if accepted:
            best, cost, done = 1 - best, found, done + 1
            # At this pace the next step would be negligible, so its gradient is not worth computing.
            converged = promised * promised <= negligible * previous
        elif renew:
            break
        renew = not accepted or 0 < _SLOW * previous < promised
        previous = promised if accepted else 0.0
    return best, cost, done, converged


@shared
def _cost(curvature: Curvature, goal: Goal, plans: Candidates, index: int) -> float:
    """The cost of a plan that has been simulated. It fills in the gradients by the states and outputs."""
    inputs, states, outputs, by_state, by_output, errors, _ = plans
    (horizon, m), n, ends, cost = curvature.factored.shape, errors.shape[1], goal.output_limits, 0.0
    for time in range(len(errors)):
        for i in range(n):
            errors[time, i] = states[index, time, i] - goal.state[i]
    pulls = by_state[index]
    np.dot(errors[:horizon], curvature.state_weights[0], pulls[:horizon])
    np.dot(errors[horizon:], curvature.state_weights[1], pulls[horizon:])
    for time in range(len(errors)):
        stage = 0.0
        for i in range(n):
            stage += errors[time, i] * pulls[time, i]
        cost += stage
    for time in range(outputs.shape[1]):
        for i in range(outputs.shape[2]):
            output, penalty = outputs[index, time, i], goal.penalties[i]
            excess = output - min(max(output, ends[0, time, i]), ends[1, time, i])
            by_output[index, time, i] = penalty * excess
            cost += penalty * excess * excess
    for time in range(horizon):
        for i in range(m):
            for j in range(m):
                efforts = (inputs[index, time, i] - goal.input[i]) * (inputs[index, time, j] - goal.input[j])
                cost += curvature.input_weight[i, j] * efforts
    return cost


@inlined
def _mark_penalised(curvature: Curvature, goal: Goal, by_output: Array) -> bool:
    """Weigh the outputs that are past their limits. Returns whether that changed the Hessian."""
    weights, changed = curvature.output_weights, False
    for time in range(weights.shape[0]):
        for i in range(weights.shape[1]):
            weight = 0.0 if by_output[time, i] == 0 else goal.penalties[i]
            changed |= weight != weights[time, i]
            weights[time, i] = weight
    return changed


@inlined
def _gather(curvature: Curvature, inputs: Array, states: Array, end: int, count: int) -> None:
    """Put (x, u) of the `count` stages before `end` in `vectors`. The last stages start a new Hessian."""
    points, n = curvature.vectors, states.shape[1]
    for stage in range(count):
        time = end - count + stage
        for i in range(points.shape[1]):
            points[stage, i] = states[time, i] if i < n else inputs[time, i - n]
    if end == len(inputs):
        curvature.factored[-1, 0] = np.nan
        for i in range(n):
            for j in range(n):
                curvature.values[-1, i, j] = 0.0


@inlined
def _prepare(curvature: Curvature, goal: Goal, inputs: Array, step: Step, new_gradient: bool) -> None:
    """Find the room and guess what is held. A new gradient still lacks the inputs' own cost."""
    (horizon, m), ends = step.held.shape, goal.input_limits
    for time in range(horizon):
        for i in range(m):
            for j in range(m if new_gradient else 0):
                step.gradient[0, time, i] += curvature.input_weight[i, j] * (inputs[time, j] - goal.input[j])
            below, above = ends[0, i] - inputs[time, i], ends[1, i] - inputs[time, i]
            step.room[0, time, i], step.room[1, time, i] = below, above
            step.held[time, i] = AT_LOW if below == 0 else AT_HIGH if above == 0 else FREE


@inlined
def _move(goal: Goal, step: Step, share: float, inputs: Array, trial: Array) -> None:
    (horizon, m), ends = step.held.shape, goal.input_limits
    for time in range(horizon):
        for i in range(m):
            moved = inputs[time, i] + share * step.moves[time, i]
            if share == 1 and step.held[time, i] != FREE:
                moved = step.held[time, i] * np.inf  # Land on the limit exactly.
            trial[time, i] = min(max(moved, ends[0, i]), ends[1, i])
