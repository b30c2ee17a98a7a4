"""The design check of a robust NMPC."""

from dataclasses import dataclass

import numpy as np

from ...models.box import Array, Box
from ...models.errors import NotCertified
from ...models.measurement import readout
from ...models.simulation import step
from ...verification.detector import CorrectionEvidence
from ...verification.enclosure import enclose_step
from ...verification.evidence import Rejected, as_array, require
from ...verification.interval import Interval
from ...verification.outputs import output_jacobian
from ...verification.small_gain import check_small_gain
from ..design import ControllerDesign
from ..equilibrium import Equilibrium
from ..solver.problem import Plan, Solver
from .planner import Planner
from .tube import Tube

_BISECTIONS = 12
_LARGEST_SCALE = 2.0**20


@dataclass(frozen=True, eq=False)
class RobustCheck:
    """A problem that is `feasible` at the start stays so for all disturbances within the bounds."""

    feasible: bool
    reason: str | None
    tightening: Array
    """How far inside each limit the outputs are kept in the long run, in their units."""
    tightening_share: float
    """The most that this takes of an output's range, over both of its limits."""
    largest_scale: float
    """All disturbance bounds times this are still feasible. It is zero if none are."""
    largest_output_disturbance: Array
    largest_state_disturbance: Array
    basis: str | None
    """How the output disturbance's bound was estimated. If it was, the guarantee is statistical."""

    @property
    def label(self) -> str:
        return "proved" if self.basis is None else "statistical"


class RobustProblem:
    """The tightened problem of a design. Making one checks the evidence that the tube rests on."""

    def __init__(self, design: ControllerDesign) -> None:
        model, plan, result = design.model, design.blueprint, design.result
        n, p, head = model.state_size, model.output_size, readout(model)
        terms, observer = plan.robust, plan.observer
        assert terms is not None
        try:
            require(head, "the output is not a function of the newest state")
            require(isinstance(observer, CorrectionEvidence), "the observer has no constant metric")
            assert head and isinstance(observer, CorrectionEvidence)
            require(observer.proof.metric == terms.proof.metric, "the observer's metric is not the model's")
            rate = check_small_gain(terms.proof, model, result.state_box, result.input_range).rate
            self.start = as_array(plan.initial_state, (n,), "initial state")
            self.limits = Box(
                as_array([-1e300 if end is None else end for end in terms.low], (p,), "list of lower limits"),
                as_array([1e300 if end is None else end for end in terms.high], (p,), "list of upper limits"),
            )
            self.output_disturbance = as_array(terms.output_disturbance, (p,), "output disturbance")
            self.state_disturbance = as_array(terms.state_disturbance, (n,), "state disturbance")
            initial_error = as_array(terms.initial_error, (n,), "initial error")
            spread = Interval(-initial_error, initial_error)
            starts = Interval.of(self.start) + spread if initial_error.any() else Interval.of(self.start)
            require(
                Interval.of(result.state_box).contains(starts),
                "the plant may start outside the certified state box. Lower initial_error, or leave the "
                "certificate out so that a larger box is certified",
            )
        except Rejected as error:
            raise NotCertified(f"The robust design has no tube: {error}.") from error
        states, inputs = Interval.of(result.state_box), Interval.of(result.input_range)
        slopes = output_jacobian(head, states, inputs)[:, :n]
        self.design, self.terms, self._image = design, terms, enclose_step(model, states, inputs)
        self.tube = Tube.of(
            np.array(terms.proof.metric), rate, np.array(observer.gain), slopes,
            self.output_disturbance, self.state_disturbance, initial_error,
        )  # fmt: skip
        self._start_output = step(head, self.start, design.input_range.centre)[1]
        self._start_rest = design.equilibria.nearest(self.start)

    def planner(self, scale: float = 1.0, iterations: int = 50) -> Planner:
        design = self.design
        solver = Solver(
            design.measured, design.input_range, design.cost, iterations=iterations, tolerance=1e-4
        )
        return Planner(design.measured, solver, design.equilibria, self.limits, self.tube.scaled(scale))

    def first(self, planner: Planner) -> tuple[Plan, Equilibrium] | None:
        """A safe plan from the start, and its goal."""
        return planner.first(self.start, self._start_output, self._start_rest)

    def fault(self, scale: float = 1.0) -> str | None:
        """Why the problem is not feasible with the disturbance bounds times `scale`, or None if it is."""
        push = scale * self.state_disturbance
        reached = self._image + Interval(-push, push)
        if push.any() and not Interval.of(self.design.state_box).contains(reached):
            return "the state disturbance can push the state out of the certified box"
        planner = self.planner(scale)
        if not planner.tube.first_error < np.inf:
            return "the observer's error has no bound"
        allowed = planner.resting_range(planner.tube.first_error)
        if not (allowed.low <= allowed.high).all():
            return "the tightening leaves no room between the output limits"
        if self.first(planner) is None:
            return "no plan from the initial state was found that keeps the tightened limits"
        return None

    def check(self) -> RobustCheck:
        reason = self.fault()
        low, high = (1.0, 2.0) if reason is None else (0.0, 1.0)
        while reason is None and low < _LARGEST_SCALE and self.fault(high) is None:
            low, high = high, 2 * high
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if self.fault(middle) is None else (low, middle)
        error, terms = self.tube.lasting_error, self.terms
        tightening = self.tube.margins(error, np.inf) if error < np.inf else np.full(len(self.limits), np.inf)
        sides = np.array([2 - ends.count(None) for ends in zip(terms.low, terms.high, strict=True)])
        limited = sides > 0
        share = (tightening[limited] * (sides / self.design.equilibria.output_span)[limited]).max(initial=0.0)
        sizes = low * self.output_disturbance, low * self.state_disturbance
        return RobustCheck(reason is None, reason, tightening, float(share), low, *sizes, terms.basis)
