"""The NMPC's optimal control problem."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...models.box import Array, Box, frozen_array
from ...models.graph import Model
from ..equilibrium import Equilibrium


@dataclass(frozen=True, eq=False)
class Cost:
    """Σ_{τ<N} (‖x_τ − x̄‖²_Q + ‖u_τ − ū‖²_R) + Σ_{h≤M} ‖x_{N+h} − x̄‖²_S, with ū held after step N."""

    state_weight: Array
    input_weight: Array
    terminal_weight: Array
    horizon: int
    tail: int

    def __post_init__(self) -> None:
        for name in ("state_weight", "input_weight", "terminal_weight"):
            object.__setattr__(self, name, frozen_array(getattr(self, name)))

    def of(self, states: Array, inputs: Array, goal: Equilibrium) -> float:
        errors = states - goal.state
        terms = [
            (errors[: self.horizon], self.state_weight),
            (inputs - goal.input, self.input_weight),
            (errors[self.horizon :], self.terminal_weight),
        ]
        return float(sum(np.vdot(rows @ weight, rows) for rows, weight in terms))


class Plan(NamedTuple):
    inputs: Array
    """u_0 … u_{N−1}."""
    states: Array
    """x_0 … x_{N+M}."""
    outputs: Array
    cost: float
    iterations: int
    converged: bool

    def shifted(self, appended: Array) -> Array:
        """The inputs for one step later."""
        return np.concatenate([self.inputs[1:], appended[None]])


class Solver:
    """Minimises a cost over plans within the input range. It certifies nothing, and serves one thread."""

    def __init__(
        self, model: Model, input_range: Box, cost: Cost, *, iterations: int = 50, tolerance: float = 1e-8
    ) -> None:
        from ...models.kernel.lowering import lower
        from .gauss_newton import Candidates, Goal, minimise
        from .riccati import Curvature, Step

        n, m, p = model.state_size, model.input_size, model.output_size
        horizon, length = cost.horizon, cost.horizon + cost.tail
        self.cost, self.iterations, self.tolerance = cost, iterations, tolerance
        self._minimise, self._input_range = minimise, input_range
        self._narrow, self._wide = (lower(model, "gradients", wide=wide).load() for wide in (False, True))
        state_weights = np.array([cost.state_weight, cost.terminal_weight]).reshape(2, n, n)
        self._curvature = Curvature.of(
            state_weights, np.array(cost.input_weight).reshape(m, m), p, horizon, cost.tail
        )
        self._plans = Candidates.of(n, m, p, horizon, cost.tail)
        self._step = Step(np.empty((1, length, m)), np.empty((2, horizon, m)), *np.empty((4, horizon, m)))
        input_limits = np.array([input_range.low, input_range.high]).reshape(2, m)
        self._goal = Goal(np.empty(n), np.empty(m), input_limits, np.zeros((2, length, p)), np.zeros(p))

    def solve(
        self,
        state: Array,
        target: Equilibrium,
        guess: Array | None = None,
        *,
        iterations: int | None = None,
        soft_limits: tuple[Array, Array] | None = None,
    ) -> Plan:
        """A plan that costs no more than `guess` or the constant plan, however few the iterations.

        `soft_limits` are the outputs' limits (2, N + M, p) and the weights (p,) on their squared excess.
        """
        goal, plans, horizon = self._goal, self._plans, self.cost.horizon
        goal.state[:], goal.input[:] = target.state, target.input
        if soft_limits is None:
            goal.penalties.fill(0.0)
        else:
            goal.output_limits[:], goal.penalties[:] = soft_limits
        plans.states[:, 0], plans.inputs[:] = state, target.input
        if guess is not None:
            plans.inputs[1, :horizon] = np.minimum(
                np.maximum(guess, self._input_range.low), self._input_range.high
            )
        iterations = self.iterations if iterations is None else iterations
        best, cost, done, converged = self._minimise(
            self._narrow, self._wide, self._curvature, goal, plans, self._step, iterations, self.tolerance
        )
        inputs, states, outputs = plans.inputs[best, :horizon], plans.states[best], plans.outputs[best]
        return Plan(inputs.copy(), states.copy(), outputs.copy(), cost, done, converged)
