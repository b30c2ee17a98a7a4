"""The tightened problem: what makes a plan safe, and a search for a cheap one."""

import numpy as np

from ...models.box import Array, Box
from ...models.graph import Model
from ...models.simulation import rollout
from ..equilibrium import Equilibria, Equilibrium
from ..solver.problem import Plan, Solver
from .tube import Tube

_TARGET_CLEARANCE = 2e-3
_PLAN_CLEARANCE = 1e-3
"""Shares of the output range. The solver aims this far inside, so that a finite penalty gives a safe plan."""
_PENALTIES = (1e1, 3e2, 1e4)


class Planner:
    """The solver proposes, with a penalty in place of the limits. Only `is_safe` decides."""

    def __init__(self, model: Model, solver: Solver, equilibria: Equilibria, limits: Box, tube: Tube) -> None:
        self.model, self.solver, self.equilibria = model, solver, equilibria
        self.limits, self.tube = limits, tube
        inverse = np.linalg.inv(tube.metric)
        self._unit_penalty = (
            np.linalg.norm(inverse.T @ solver.cost.terminal_weight @ inverse, 2) / tube.output_gains**2
        )
        self._stages = np.arange(solver.cost.horizon + solver.cost.tail + 1.0)

    def resting_range(self, error: float) -> Box:
        """Where the outputs may be asked to rest. Its ends cross if the tube is wider than the limits."""
        margin = self.tube.margins(error, np.inf) + _TARGET_CLEARANCE * self.equilibria.output_span
        return Box(self.limits.low + margin, self.limits.high - margin)

    def is_safe(self, plan: Plan, goal: Equilibrium, error: float) -> bool:
        """Whether the plan, and holding the goal's input for ever after it, keep the tightened limits."""
        margins, rest = self.tube.margins(error, self._stages), self._clearance(goal.output)
        return bool(
            (self._clearance(plan.outputs) >= margins[:-1]).all()
            and (rest >= self.tube.margins(error, np.inf)).all()
            and (rest >= margins[-1] + self.tube.drift(plan.states[-1] - goal.state)).all()
        )

    def search(self, state: Array, goal: Equilibrium, guess: Array | None, error: float) -> tuple[Plan, bool]:
        """A plan, and whether it is safe. If not, it is the one found to exceed the limits least."""
        margins = self.tube.margins(error, self._stages[:-1])
        inner = margins + _PLAN_CLEARANCE * self.equilibria.output_span
        ends = np.array([self.limits.low + inner, self.limits.high - inner])
        plan = None
        for penalty in _PENALTIES:
            plan = self.solver.solve(state, goal, guess, soft_limits=(ends, penalty * self._unit_penalty))
            if (self._clearance(plan.outputs) >= margins).all():
                break
            guess = plan.inputs
        assert plan is not None
        plan = plan._replace(cost=self.solver.cost.of(plan.states, plan.inputs, goal))
        return plan, self.is_safe(plan, goal, error)

    def follow(self, state: Array, goal: Equilibrium, inputs: Array) -> Plan:
        """The plan with exactly these inputs."""
        cost = self.solver.cost
        states, outputs = rollout(self.model, np.vstack([inputs, np.tile(goal.input, (cost.tail, 1))]), state)
        return Plan(inputs, states, outputs, cost.of(states, inputs, goal), 0, False)

    def first(self, state: Array, output: Array, near: Equilibrium) -> tuple[Plan, Equilibrium] | None:
        """A safe plan from the start, to the allowed rest nearest to `output` or a little further in."""
        error = self.tube.first_error
        if not error < np.inf:
            return None
        allowed = self.resting_range(error)
        if not (allowed.low <= allowed.high).all():
            return None
        for inset in (0.0, 0.05):
            inside = np.minimum(inset * self.equilibria.output_span, allowed.radius)
            wanted = np.clip(output, allowed.low + inside, allowed.high - inside)
            goal = self.equilibria.target(wanted, near).equilibrium
            plan, safe = self.search(state, goal, None, error)
            if safe:
                return plan, goal
        return None

    def _clearance(self, outputs: Array) -> Array:
        return np.minimum(outputs - self.limits.low, self.limits.high - outputs)
