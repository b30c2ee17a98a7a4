"""Two ways to remove the offset that model errors and constant disturbances leave."""

import numpy as np
from numpy.typing import ArrayLike

from ..models.box import Array
from ..models.graph import Model
from ..models.simulation import linearise
from .conditions import Conditions
from .controller import Nmpc
from .equilibrium import Equilibrium
from .solver.problem import Cost, Plan

_WITH_A_PLANT = (
    "With a plant that differs from the model, the loop comes to rest, and an input strictly inside the "
    "limits holds the set-point. The offset is then zero."
)


class DisturbanceNmpc(Nmpc):
    """Estimates a constant output disturbance d, and aims at the equilibrium of the set-point less d.

    Nothing winds up: the model is driven by the limited inputs, and d̂ is a filter of its error.
    """

    @property
    def conditions(self) -> Conditions:
        moving = "The equilibrium moves continuously with the set-point, so that it settles as d̂ does."
        return super().conditions + Conditions(assumed=(moving, _WITH_A_PLANT))

    @property
    def disturbance(self) -> Array | None:
        return None if self.observer is None else self.observer.estimate[self.model.state_size :]

    def _decide(self, estimate: Array, measurement: Array, setpoint: Array) -> Plan:
        size = self.model.state_size
        return self._regulate(estimate[:size], self._aim(setpoint - estimate[size:]))


class IntegralNmpc(Nmpc):
    """Integrates the output error into the equilibrium's input, with a multiple of the inverse static gain.

    The error is taken against the same loop run on the model alone, which tends to the set-point. So a change
    of set-point does not charge the integrator, and on an exact model it stays at zero.
    """

    @property
    def conditions(self) -> Conditions:
        margin = self.design.blueprint.gain_margin
        local = (
            f"At each set-point, the integral gain is set to at most 1/{margin:g} of the largest for "
            "which the linearised loop on the model is stable, or to zero if none is. That is a local "
            "test, made in floating point."
        )
        return super().conditions + Conditions((local,), (_WITH_A_PLANT,))

    def reset(self, state: ArrayLike | None = None) -> None:
        super().reset(state)
        self.integral = np.zeros(self.model.input_size)
        """What is added to the equilibrium's input."""
        self.idle_steps = 0
        """The steps at set-points where no integral gain is stable, so that an offset stays."""
        self._nominal_solver, self._nominal = self._new_solver(), None
        self._tuned_for: Equilibrium | None = None
        self._goal: Equilibrium | None = None

    def _decide(self, estimate: Array, measurement: Array, setpoint: Array) -> Plan:
        if self._nominal is not None and self._tuned_for is not None and self.target is not None:
            # What the model cannot reach, the plant still may.
            expected = self._nominal.outputs[0] + self.target.setpoint - self._tuned_for.output
            self.integral = self.integral + self._gain @ np.nan_to_num(expected - measurement)
        aim = self._aim(setpoint)
        if aim is not self._tuned_for:
            inverse = self.equilibria.inverse_gain(aim)
            largest = largest_integral_gain(self.design.measured, self.design.cost, aim, inverse)
            self._tuned_for = aim
            self._gain = inverse * largest / (self.design.blueprint.gain_margin or np.inf)
        self.idle_steps += not self._gain.any()
        self._goal = self.equilibria.at(aim.input + self.integral, self._goal)
        # Anti-windup: the integrator keeps only what the input limits let through.
        self.integral = self._goal.input - aim.input
        last = self._nominal
        start, guess = (estimate, None) if last is None else (last.states[1], last.shifted(aim.input))
        self._nominal = self._nominal_solver.solve(start, aim, guess)
        return self._regulate(estimate, self._goal)


def largest_integral_gain(model: Model, cost: Cost, rest: Equilibrium, inverse_gain: Array) -> float:
    """The largest κ ≤ 1 of a grid up to which ū⁺ = ū − κ G⁺ Δy is stable about `rest`, or zero.

    The loop is the model's linearisation under the NMPC's law without limits, u = ū − F (x − x̄(ū)).
    """
    _, _, a, b, c, d = linearise(model, rest.state, rest.input)
    value = _tail_value(a, cost.terminal_weight, cost.tail + 1)
    feedback = np.zeros_like(b.T)
    for _ in range(cost.horizon):
        feedback = np.linalg.solve(cost.input_weight + b.T @ value @ b, b.T @ value @ a)
        value = cost.state_weight + a.T @ value @ (a - b @ feedback)
    n, m = b.shape
    inputs = np.hstack([-feedback, np.eye(m) + feedback @ rest.state_gain])
    states, outputs = a @ np.eye(n, n + m) + b @ inputs, c @ np.eye(n, n + m) + d @ inputs
    # The integrator never moves in a direction that the outputs do not see.
    kept = inverse_gain @ rest.static_gain @ np.eye(m, n + m, n)
    largest = 0.0
    for gain in np.geomspace(1e-5, 1.0, 41).tolist():
        if not abs(np.linalg.eigvals(np.vstack([states, kept - gain * inverse_gain @ outputs]))).max() < 1:
            break
        largest = gain
    return largest


def _tail_value(dynamics: Array, weight: Array, count: int) -> Array:
    """Σ_{h<count} (Aʰ)ᵀ S Aʰ, by doubling."""
    value, power = weight, dynamics
    for digit in f"{count:b}"[1:]:
        value, power = value + power.T @ value @ power, power @ power
        if digit == "1":
            value, power = weight + dynamics.T @ value @ dynamics, power @ dynamics
    return value
