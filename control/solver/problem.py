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
        from .gauss_newton import Limits, minimise
        from .riccati import Curvature

        n, m, p, length = model.state_size, model.input_size, model.output_size, cost.horizon + cost.tail
        self.cost, self.iterations, self.tolerance = cost, iterations, tolerance
        self._minimise, self._given_size = minimise, 2 * n + (cost.horizon + 1) * m
        self._narrow, self._wide = (lower(model, "gradients", wide=wide).load() for wide in (False, True))
        self._curvature = Curvature(
            state_weights=np.array([cost.state_weight, cost.terminal_weight]).reshape(2, n, n),
            input_weight=np.array(cost.input_weight).reshape(m, m),
            output_weights=np.zeros((length, p)),
            jacobians=np.empty((length, n + p, n + m)),
            tail=np.full((n, n), np.nan),
            rows=np.empty((cost.horizon, m, n + m)),
            held=np.empty((cost.horizon, m)),
        )
        unlimited = np.full((length, p), np.inf)
        self._limits = Limits(
            np.array([input_range.low, input_range.high]).reshape(2, m),
            np.array([-unlimited, unlimited]),
            np.zeros(p),
        )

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
        limits = self._limits
        if soft_limits is not None:
            limits = limits._replace(
                outputs=soft_limits[0] + np.zeros_like(limits.outputs),
                penalties=soft_limits[1] + limits.penalties,
            )
        if guess is None:
            guess = np.tile(target.input, self.cost.horizon)
        given = np.concatenate([state, target.state, target.input, guess.ravel()], dtype=np.float64)
        # Compiled code checks no bounds.
        if len(given) != self._given_size:
            raise ValueError("The state, the target and the guess do not have the model's shapes.")
        iterations = self.iterations if iterations is None else iterations
        cost, done, converged, inputs, states, outputs = self._minimise(
            self._narrow, self._wide, self._curvature, limits, given, iterations, self.tolerance
        )
        return Plan(inputs, states, outputs, cost, done, converged)
