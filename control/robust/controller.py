"""The running robust NMPC."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ...models.box import Array
from ...models.errors import InputError, NotCertified
from ..conditions import Conditions
from ..controller import Nmpc
from ..design import ControllerDesign
from ..equilibrium import Equilibrium
from ..observer import Observer
from ..signals import described
from ..solver.problem import Plan
from .check import RobustCheck, RobustProblem

_SMALLEST_STRIDE = 2.0**-8


class RobustNmpc(Nmpc):
    """Keeps the outputs within their limits for all disturbances within the stated bounds.

    It always holds a safe plan and its goal. A new plan, or a goal nearer to the set-point, takes their place
    only if it is safe too. `surprises` counts the measurements which showed that a bound was exceeded,
    and `held_back` the set-points that lay beyond the tightened limits.
    """

    def __init__(self, design: ControllerDesign) -> None:
        self.problem = RobustProblem(design)
        if (fault := self.problem.fault()) is not None:
            scale = self.check.largest_scale
            lower = f"It can take {scale:.3g} times these disturbance bounds. Lower them, or widen"
            raise NotCertified(
                f"The tightened problem is not feasible: {fault}. "
                f"{lower if scale else 'Widen'} the limits, or start further inside."
            )
        first = self.problem.first(self.problem.planner())
        assert first is not None
        self._first, self.planner = first, self.problem.planner(iterations=design.blueprint.iterations)
        super().__init__(design)

    @cached_property
    def check(self) -> RobustCheck:
        return self.problem.check()

    @property
    def conditions(self) -> Conditions:
        names, check, problem = self.model.output_names, self.check, self.problem
        checked = (
            f"The tightened problem is feasible at the start and stays so. Each limit is tightened by "
            f"{described(names, check.tightening)}, at most {check.tightening_share:.1%} of an output's "
            "range.",
            f"It stays feasible up to {check.largest_scale:.3g} times the disturbance bounds, which for "
            f"the outputs is {described(names, check.largest_output_disturbance)}.",
        )
        push, error = problem.state_disturbance.max(), max(problem.terms.initial_error)
        start = f"within {error:.3g} of" if error else "at"
        assumed = (
            "The plant is the model plus an output disturbance of at most "
            f"{described(names, problem.output_disturbance)}"
            + (f" and a state disturbance of at most {push:.3g}." if push else ".")
            + (f" That bound is statistical: {check.basis}." if check.basis else ""),
            f"It starts {start} the stated initial state.",
        )
        return super().conditions + Conditions(checked, assumed)

    def reset(self, state: ArrayLike | None = None) -> None:
        if state is not None:
            raise InputError("A robust NMPC is checked for one initial state. Build a new one for another.")
        super().reset()
        self.error_bound, self._stride = self.planner.tube.first_error, 1.0
        self.surprises = self.held_back = 0
        self.goal: Equilibrium = self._first[1]

    def _observe(self, observer: Observer, inputs: Array, measurement: Array) -> None:
        tube = self.planner.tube
        assert self.plan is not None
        self.surprises += bool(
            (abs(measurement - self.plan.outputs[0]) > tube.surprise(self.error_bound) * (1 + 1e-9)).any()
        )
        observer.update(inputs, measurement)
        self.error_bound = tube.next_error(self.error_bound)

    def _decide(self, estimate: Array, measurement: Array, setpoint: Array) -> Plan:
        planner, error = self.planner, self.error_bound
        held = self._first[0].inputs if self.plan is None else self.plan.shifted(self.goal.input)
        allowed = planner.resting_range(error)
        self.held_back += not allowed.contains(setpoint)
        wanted = self._aim(np.clip(setpoint, allowed.low, allowed.high))
        if wanted is not self.goal:
            part = self.goal.output + self._stride * (wanted.output - self.goal.output)
            goal = wanted if self._stride == 1 else self.equilibria.target(part, self.goal).equilibrium
            plan, safe = planner.search(estimate, goal, held, error)
            self._stride = min(1.0, 2 * self._stride) if safe else max(_SMALLEST_STRIDE, self._stride / 2)
            if safe:
                self.goal = goal
                return plan
        plan, safe = planner.search(estimate, self.goal, held, error)
        kept = planner.follow(estimate, self.goal, held)
        if safe and plan.cost <= kept.cost:
            return plan
        # The kept plan is safe unless a bound was exceeded. Then the one that violates least is best.
        return kept if planner.is_safe(kept, self.goal, error) or not (safe or self.surprises) else plan
