"""The result of checking one model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from ..models.box import Array, Box
from ..models.graph import Model
from ..verification.constants import Constants

if TYPE_CHECKING:
    from ..verification.certificate import Certificate
    from ..verification.checker import Accepted
    from .published import LayerResidual
    from .statistical import StatisticalConstants

Verdict: TypeAlias = Literal["proved", "refuted", "statistical", "unknown"]
Requirement: TypeAlias = Literal["proved", "statistical"]
Effort: TypeAlias = Literal["quick", "thorough"]


@dataclass(frozen=True, eq=False)
class Witness:
    """A checked counterexample: from each of `states`, repeating `inputs` (period, m) returns to it."""

    description: str
    inputs: Array
    states: Array
    reachable: bool | None
    """Whether the model was driven there from its own initial state; None if that was not tried."""


@dataclass(frozen=True, eq=False)
class NarrowClaim:
    """δISS for inputs in `input_range` only, on a set about the equilibrium `centre`. It passes no gate."""

    input_range: Box
    share: float | None
    """The width of `input_range` as a share of the full range, if that is known, for the narrowest input."""
    centre: Array
    constants: Constants
    certificate: Certificate


@dataclass(frozen=True)
class CrossCheck:
    """What a semidefinite solver says of the small-gain inequality at `rate`. It never changes a verdict."""

    solver: str
    rate: float
    feasible: bool
    agrees: bool


@dataclass(frozen=True, eq=False)
class ModelResult:
    """What is known of one model on one input range.

    `proved` and `refuted` are read from `accepted`, which only the checker makes.
    """

    model: Model
    input_range: Box
    state_box: Box
    layers: tuple[LayerResidual, ...] = ()
    accepted: Accepted | None = None
    statistics: StatisticalConstants | None = None
    lambda_lower: float | None = None
    """No valid λ is smaller: the rate of a checked periodic orbit."""
    witness: Witness | None = None
    around: NarrowClaim | None = None
    cross_check: CrossCheck | None = None
    proved_share: float | None = None
    """How much of the volume an unfinished bisection covered."""
    attempts: tuple[str, ...] = ()
    """One sentence for each method that was tried and did not decide."""
    advice: tuple[str, ...] = ()
    """One sentence for each thing to try next."""
    seed: int = 0

    @property
    def verdict(self) -> Verdict:
        if self.accepted is not None:
            return self.accepted.verdict
        return "unknown" if self.statistics is None else "statistical"

    def passes(self, require: Requirement = "proved") -> bool:
        return self.verdict == "proved" or self.verdict == require == "statistical"

    @property
    def path(self) -> str | None:
        return self.model.info.path

    @property
    def method(self) -> str | None:
        if self.accepted is not None:
            return self.accepted.method
        return None if self.statistics is None else "scenario"

    @property
    def constants(self) -> Constants | None:
        """μ, λ and γ, which hold together: by proof, or at the level of `statistics`."""
        if self.accepted is not None:
            return self.accepted.constants
        found = self.statistics
        return None if found is None else Constants(found.mu, found.rate, found.gain)

    @property
    def lambda_min(self) -> float | None:
        """The smallest rate shown with any μ."""
        if self.accepted is not None:
            return self.accepted.smallest_rate
        return None if self.statistics is None else self.statistics.rate

    @property
    def nu(self) -> float | None:
        """The largest published residual, or None if it does not apply to every layer."""
        residuals = [layer.nu for layer in self.layers if layer.nu is not None]
        return max(residuals) if residuals and len(residuals) == len(self.layers) else None

    @property
    def certificate(self) -> Certificate | None:
        """The evidence to store: that of the verdict, or else that of the narrower claim."""
        if self.accepted is not None:
            return self.accepted.certificate
        return None if self.around is None else self.around.certificate

    @property
    def scope(self) -> str:
        """What the verdict covers, in a line."""
        part = self.model.info.part
        covered = f"only the part {part} of the file" if part else "the whole model"
        return f"{covered} (layers: {', '.join(self.model.layers)}), for inputs in {self.input_range}"


@dataclass(frozen=True, eq=False)
class Verification:
    """Whether stored evidence holds for a model. If so, `result` or `around` says what it shows."""

    holds: bool
    reason: str | None = None
    result: ModelResult | None = None
    around: NarrowClaim | None = None
