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
        from .gauss_newton import Objective, minimise

        self.cost, self.iterations, self.tolerance = cost, iterations, tolerance
        self._minimise = minimise
        self._tapes = lower(model, "outputs", wide=False).load(), lower(model, "gradients", wide=True).load()
        unlimited = np.full((cost.horizon + cost.tail, model.output_size), np.inf)
        self._objective = Objective(
            np.array([cost.state_weight, cost.terminal_weight]),
            np.array(cost.input_weight),
            np.array([input_range.low, input_range.high]),
            np.array([-unlimited, unlimited]),
            np.zeros(model.output_size),
        )
        self._shapes = (
            (model.state_size,),
            (model.state_size,),
            (model.input_size,),
            (cost.horizon, model.input_size),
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
        objective = self._objective
        if soft_limits is not None:
            objective = objective._replace(
                output_limits=np.broadcast_to(soft_limits[0], objective.output_limits.shape).copy(),
                penalties=np.broadcast_to(soft_limits[1], objective.penalties.shape).copy(),
            )
        if guess is None:
            guess = np.tile(target.input, (self.cost.horizon, 1))
        arrays = [
            np.array(array, np.float64, order="C") for array in (state, target.state, target.input, guess)
        ]
        # Compiled code checks no bounds.
        if (shapes := tuple(array.shape for array in arrays)) != self._shapes:
            raise ValueError(f"The state, the target and the guess have shapes {shapes}, not {self._shapes}.")
        cost, done, converged, states, outputs = self._minimise(
            *self._tapes,
            objective,
            *arrays,
            self.iterations if iterations is None else iterations,
            self.tolerance,
        )
        return Plan(arrays[-1], states, outputs, cost, done, converged)
