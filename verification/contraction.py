"""What the checker of one stage establishes."""

from dataclasses import dataclass

from ..models.box import Array


@dataclass(frozen=True, eq=False)
class Contraction:
    """A distance d on the state box with lower‖Δx‖₂ ≤ d ≤ upper‖Δx‖₂ and d⁺ ≤ rate·d + gain‖Δu‖₂.

    If `metric` is a matrix L, then d = ‖L Δx‖₂, and the stronger d⁺² ≤ rate²d² + gain²‖Δu‖₂² holds too.
    """

    rate: float
    gain: float
    lower: float
    upper: float
    metric: Array | None = None
