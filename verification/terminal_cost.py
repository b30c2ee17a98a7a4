"""When the NMPC's terminal cost V(x) = Σ_{h=0}^{M} ‖x_h − x̄‖²_S falls by at least the stage cost.

V(x_1) − V(x_0) + ‖x_0 − x̄‖²_Q = ‖x_{M+1} − x̄‖²_S − ‖x_0 − x̄‖²_{S−Q}, so each test bounds the first term from
above and the second from below.
"""

from dataclasses import dataclass
from math import floor, log

import numpy as np

from ..models.box import Array
from .interval import Interval
from .matrices import approximate_inverse, eigenvalue_upper, norm_upper
from .spectrum import integer_power


@dataclass(frozen=True)
class TailTest:
    """The terminal cost decreases if tail(M) = factor · rate^(2M+2) is below `allowance`."""

    factor: float
    rate: float
    allowance: float

    def tail(self, horizon: int) -> float:
        return float((integer_power(self.rate, 2 * horizon + 2) * self.factor).high)

    def least_horizon(self) -> int | None:
        """The smallest M ≥ 0 that passes, or None if none does."""
        if not (0 <= self.rate < 1 and self.allowance > 0 and 0 < self.factor < np.inf):
            return None
        steps = (log(self.allowance) - log(self.factor)) / log(self.rate) / 2 if self.rate else 0.0
        estimate = max(floor(steps), 0)
        # The logarithm only proposes. Near a tie, rounding may ask for a little more.
        near = (max(estimate - 1, 0), estimate, estimate + 1, estimate + 2 + estimate // 100)
        return next((horizon for horizon in near if self.tail(horizon) < self.allowance), None)


def eigenvalue_lower(matrix: Interval | Array) -> float:
    return -eigenvalue_upper(-matrix)


def published_test(mu: float, rate: float, state_weight: Array, terminal_weight: Array) -> TailTest:
    """μ² σ_max(S) λ^(2M+2) < σ_min(S) − σ_max(Q)."""
    allowance = Interval.of(eigenvalue_lower(terminal_weight)) - eigenvalue_upper(state_weight)
    return TailTest(_amplified(mu, terminal_weight), rate, float(allowance.low))


def difference_test(mu: float, rate: float, state_weight: Array, terminal_weight: Array) -> TailTest:
    """μ² σ_max(S) λ^(2M+2) < σ_min(S − Q), which asks for no more than the published test."""
    allowance = eigenvalue_lower(Interval.of(terminal_weight) - state_weight)
    return TailTest(_amplified(mu, terminal_weight), rate, allowance)


def metric_test(metric: Array, rate: float, state_weight: Array, terminal_weight: Array) -> TailTest:
    """s λ^(2M+2) < t, for ‖LΔx⁺‖ ≤ λ‖LΔx‖ and P = LᵀL with S ⪯ sP and tP ⪯ S − Q.

    Both are found in the coordinates x = Rξ with R ≈ L⁻¹, where stretch·‖ξ‖ ≤ ‖Lx‖ ≤ ‖LR‖‖ξ‖.
    """
    inverse, stretch = approximate_inverse(metric)
    terminal, longest = Interval.of(terminal_weight), norm_upper(Interval.of(metric) @ inverse)
    most = eigenvalue_upper(inverse.T @ terminal @ inverse)
    least = eigenvalue_lower(inverse.T @ (terminal - state_weight) @ inverse)
    factor, allowance = Interval.of(most) / stretch / stretch, Interval.of(least) / longest / longest
    return TailTest(float(factor.high), rate, float(allowance.low))


def _amplified(mu: float, terminal_weight: Array) -> float:
    return float((Interval.of(mu) * mu * eigenvalue_upper(terminal_weight)).high)
