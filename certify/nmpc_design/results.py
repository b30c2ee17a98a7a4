"""The answer of a design check."""

from dataclasses import dataclass, field
from typing import Literal

from ...models.box import Array
from ..results import ModelResult, Requirement


@dataclass(frozen=True)
class Inequality:
    """left < right, with both sides rounded against it."""

    name: str
    statement: str
    left: float
    right: float
    required: bool = True
    """False for the published tests, which suffice but are not needed."""

    @property
    def holds(self) -> bool:
        return self.left < self.right

    @property
    def margin(self) -> float:
        return self.right - self.left


@dataclass(frozen=True, eq=False)
class Design:
    """Whether an NMPC with these weights is nominally stable for every prediction horizon N ≥ 1."""

    result: ModelResult = field(repr=False)
    require: Requirement
    q: Array
    r: Array
    s: Array
    m: int | None
    """The M that was checked: the one given, or else `m_min`."""
    inequalities: tuple[Inequality, ...]
    m_published: int | None
    m_min: int | None
    """The least M that any test allows. It and `m_published` are None where no M is enough."""
    terminal_weight: Array | None
    """An S with which M = 1 is enough for this Q, if the constants give one."""
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.passed

    @property
    def passed(self) -> bool:
        return self.result.passes(self.require) and not self.broken

    @property
    def broken(self) -> list[Inequality]:
        """The required inequalities that do not hold."""
        return [one for one in self.inequalities if one.required and not one.holds]

    @property
    def basis(self) -> Literal["proved", "statistical"] | None:
        """What the constants rest on. None if the model has none."""
        return self.result.verdict if self.result.verdict in ("proved", "statistical") else None

    @property
    def mu(self) -> float | None:
        return self.result.constants.mu if self.result.constants else None

    @property
    def rate(self) -> float | None:
        return self.result.constants.rate if self.result.constants else None
