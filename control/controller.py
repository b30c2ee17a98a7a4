"""The running NMPC."""

import numpy as np
from numpy.typing import ArrayLike

from ..models.box import Array
from ..models.errors import InputError
from .conditions import Conditions
from .design import ControllerDesign
from .equilibrium import Equilibrium, Target
from .observer import Observer
from .signals import signal_vector
from .solver.problem import Plan, Solver

PLAUSIBLE_SPANS = 1000.0
"""A measurement this many output ranges away is a sensor's fault code, and counts as missing."""


class Nmpc:
    """An observer and an NMPC, in the units of the model's inputs and outputs. `nmpc` builds one.

    After a step, `plan` is the plan that was applied, and `target` says whether the set-point is reachable.
    """

    def __init__(self, design: ControllerDesign) -> None:
        self.design, self.model, self.equilibria = design, design.model, design.equilibria
        self.solver = self._new_solver()
        self._output_names, centre = self.model.output_names, self.equilibria.output_range.centre
        self._plausible = centre, PLAUSIBLE_SPANS * self.equilibria.output_span
        self.reset()

    @property
    def conditions(self) -> Conditions:
        return self.design.conditions

    @property
    def estimate(self) -> Array | None:
        """The state from which the last plan started."""
        return None if self.observer is None else self.observer.estimate[: self.model.state_size]

    def reset(self, state: ArrayLike | None = None) -> None:
        """Start afresh from this state, or the design's, or else at rest at the next measurement."""
        state = self.design.blueprint.initial_state if state is None else state
        start = None if state is None else signal_vector(state, self.model.state_names, "initial state")
        if start is not None and not self.design.state_box.contains(start):
            raise InputError("The initial state lies outside the certified state box. Choose one inside it.")
        self._start = start
        self.observer: Observer | None = None
        self.plan: Plan | None = None
        self.target: Target | None = None

    def step(self, measurement: ArrayLike | None, setpoint: ArrayLike) -> Array:
        """The input to apply now, which always lies in the input range.

        `measurement` is the newest output, read after the last input has acted: y_k, or y_{k−1} for a model
        with feedthrough. Pass None, or NaN for single outputs, if it is missing.
        """
        setpoint = signal_vector(setpoint, self._output_names, "set-point")
        measurement = self.plausible(measurement)
        if self.observer is None or self.plan is None:
            self.observer = self._new_observer(measurement)
        else:
            self._observe(self.observer, self.plan.inputs[0], measurement)
        self.plan = self._decide(self.observer.estimate, measurement, setpoint)
        return self.plan.inputs[0].copy()

    def plausible(self, measurement: ArrayLike | None) -> Array:
        """The measurement, with NaN for each output that is missing or a fault code."""
        measurement = signal_vector(measurement, self._output_names, "measurement", finite=False)
        measurement[abs(measurement - self._plausible[0]) > self._plausible[1]] = np.nan
        return measurement

    def _new_solver(self) -> Solver:
        design = self.design
        return Solver(
            design.measured, design.input_range, design.cost, iterations=design.blueprint.iterations
        )

    def _new_observer(self, measurement: Array) -> Observer:
        start, detector = self._start, self.design.detector
        if start is None and np.isfinite(measurement).all():
            start = self.equilibria.target(measurement).equilibrium.state
        elif start is None:
            start = self.model.initial_state
        return Observer(detector, np.pad(start, (0, len(detector.box) - len(start))), measurement)

    def _observe(self, observer: Observer, inputs: Array, measurement: Array) -> None:
        observer.update(inputs, measurement)

    def _decide(self, estimate: Array, measurement: Array, setpoint: Array) -> Plan:
        return self._regulate(estimate, self._aim(setpoint))

    def _aim(self, setpoint: Array) -> Equilibrium:
        if self.target is None or (self.target.setpoint != setpoint).any():
            near = self.target.equilibrium if self.target else self._first_rest()
            self.target = self.equilibria.target(setpoint, near)
        return self.target.equilibrium

    def _first_rest(self) -> Equilibrium | None:
        return None if self._start is None else self.equilibria.nearest(self._start)

    def _regulate(self, state: Array, goal: Equilibrium) -> Plan:
        return self.solver.solve(state, goal, self.plan and self.plan.shifted(goal.input))
