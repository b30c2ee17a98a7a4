"""A controller's design, which exists only if the certifier accepts it."""

from dataclasses import dataclass
from functools import cached_property

from ..certify.nmpc_design import Design, check_design
from ..certify.results import ModelResult
from ..certify.stored import verify
from ..models.box import Box, RangeLike, parse_range
from ..models.errors import InputError, NotCertified
from ..models.graph import Model
from ..models.measurement import measured
from ..verification.certificate import Certificate
from ..verification.detector import Detector, DisturbanceEvidence, check_detector
from ..verification.evidence import Rejected
from .blueprint import MAX_JACOBIAN_ENTRIES, Blueprint
from .conditions import Conditions
from .equilibrium import Equilibria, shared_equilibria
from .solver.problem import Cost


@dataclass(frozen=True, eq=False)
class ControllerDesign:
    """Making one checks the model, the observer and (Q, R, S, M), or raises `NotCertified`."""

    model: Model
    certificate: Certificate
    blueprint: Blueprint

    def __post_init__(self) -> None:
        model, plan = self.model, self.blueprint
        model.require_output()
        states = model.state_size
        if plan.horizon * (states + model.output_size) * (states + model.input_size) > MAX_JACOBIAN_ENTRIES:
            raise InputError(
                f"The horizon N = {plan.horizon} is too long for a model of {states} states. "
                "Shorten it, or use a smaller model."
            )
        schemes = isinstance(plan.observer, DisturbanceEvidence), plan.gain_margin, plan.robust
        if sum(map(bool, schemes)) > 1:
            raise InputError(
                "Disturbance estimation, integral action and output limits do not combine. Keep one."
            )
        require_covered(self.result, self.input_range)
        _ = self.detector, self.weights

    @cached_property
    def result(self) -> ModelResult:
        return proved_by(self.certificate, self.model)

    @cached_property
    def detector(self) -> Detector:
        result = self.result
        assert result.constants is not None
        try:
            return check_detector(
                self.blueprint.observer, self.model, result.state_box, result.input_range, result.constants
            )
        except Rejected as error:
            raise NotCertified(f"The observer is not shown to converge: {error}.") from error

    @cached_property
    def weights(self) -> Design:
        plan = self.blueprint
        return passed(check_design(self.result, plan.q, plan.r, plan.s, plan.m))

    @cached_property
    def input_range(self) -> Box:
        """The limits of the controller's inputs."""
        return parse_range(self.blueprint.input_limits, self.model.input_size)

    @property
    def state_box(self) -> Box:
        return self.result.state_box

    @cached_property
    def cost(self) -> Cost:
        return Cost(self.weights.q, self.weights.r, self.weights.s, self.blueprint.horizon, self.blueprint.m)

    @cached_property
    def measured(self) -> Model:
        """The model with the newest output, which is what the controller predicts and reads."""
        return measured(self.model)

    @cached_property
    def equilibria(self) -> Equilibria:
        return shared_equilibria(self.model, self.input_range, self.state_box)

    @property
    def conditions(self) -> Conditions:
        result, detector, plan = self.result, self.detector, self.blueprint
        gaps = (
            f"After a missing measurement the observer makes no correction for {detector.pause:,} samples, "
            "so that gaps cannot make it diverge. Gaps that recur within that time can leave it uncorrected "
            "for good."
        )
        checked = (
            f"δISS is proved for {result.scope}: μ = {self.weights.mu:.4g}, λ = {self.weights.rate:.6g}.",
            f"The observer ({plan.observer.method}) converges with μ_o = {detector.mu:.4g} and λ_o = "
            f"{detector.rate:.6g}, and its estimate stays in the certified state box.",
            *([gaps] if detector.pause else []),
            f"Q, R and S make the optimal cost fall with N = {plan.horizon} and M = {plan.m} "
            f"(the least M is {self.weights.m_min}).",
        )
        exact = "The guarantee is for a plant that equals the model. The model's accuracy was not checked."
        return Conditions(checked, (*([] if plan.robust else [exact]), *self.model.info.assumptions))


def proved_by(certificate: Certificate, model: Model) -> ModelResult:
    checked = verify(certificate, model)
    if checked.result is None or checked.result.verdict != "proved":
        raise NotCertified(
            f"The certificate does not prove this model δISS: {checked.reason or 'it makes another claim'}. "
            "Make one with `rnncert check MODEL --certificate FILE`."
        )
    return checked.result


def require_covered(result: ModelResult, limits: Box) -> None:
    if not result.input_range.contains(limits):
        raise NotCertified(
            f"The certificate covers the inputs {result.input_range}, and not {limits}. "
            "Narrow the input range, or certify the model on it."
        )


def input_limits(result: ModelResult, input_range: RangeLike | None) -> Box:
    """The controller's limits, which are the certificate's range unless a narrower one is given."""
    limits = result.input_range if input_range is None else parse_range(input_range, result.model.input_size)
    require_covered(result, limits)
    return limits


def passed(design: Design) -> Design:
    for test in design.broken:
        longer = test.name == "horizon" and design.m_min is not None
        remedy = f"Take m = {design.m_min} or more, or" if longer else "Keep Q and R positive definite, and"
        raise NotCertified(
            f"The design fails {test.statement}, as {test.left:.4g} is not below {test.right:.4g}. "
            f"{remedy} leave s and m to be chosen."
        )
    if not design.passed:
        raise NotCertified("The design does not pass. `rnncert design` says why.")
    return design
