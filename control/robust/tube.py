"""How far the plant's outputs can be from the predicted ones. docs/robust-nmpc.md has the derivation.

The plant is x⁺ = f(x, u) + w with the newest output y = g(x⁺, u) + v. Lengths are ‖L·‖₂, in which f contracts
by λ. The observer moves the prediction p = f(x̂, u) by K (y − g(p, u)) and projects it onto the state box.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...models.box import Array
from ...verification.interval import Interval
from ...verification.matrices import norm_upper

_ROUNDING = 1 + 1e-9


@dataclass(frozen=True, eq=False)
class Tube:
    """`error` in each method is a bound on the length of x̂ − x now."""

    metric: Array
    rate: float
    output_gains: Array
    """c: each output moves by at most this much for a unit length."""
    correction: float
    """b ≥ ‖KC‖."""
    remainder: float
    """a ≥ ‖I − KC‖, and at least 1, which covers a missing measurement."""
    output_noise: Array
    """v̄."""
    state_noise: float
    """w̄, the longest w."""
    injected_noise: float
    """k, the longest K v."""
    initial_error: float

    @staticmethod
    def of(
        metric: Array, rate: float, gain: Array, slopes: Interval, v: Array, w: Array, initial: Array
    ) -> Tube:
        """`slopes` holds C = ∂g/∂x over the state box; `v`, `w` and `initial` are half-widths of boxes."""
        seen = slopes @ np.linalg.inv(metric).astype(np.float64)
        corrected = (metric @ gain) @ seen
        return Tube(
            metric=metric,
            rate=rate,
            output_gains=_ROUNDING * np.array([norm_upper(seen[row : row + 1]) for row in range(len(v))]),
            correction=_ROUNDING * norm_upper(corrected),
            remainder=_ROUNDING * max(1.0, norm_upper(np.eye(len(metric)) - corrected)),
            output_noise=v,
            state_noise=_longest(metric * w),
            injected_noise=_longest(metric @ gain * v),
            initial_error=_longest(metric * initial),
        )

    def scaled(self, factor: float) -> Tube:
        """The tube for disturbances that are `factor` times as large."""
        noises = {
            name: factor * getattr(self, name) for name in ("output_noise", "state_noise", "injected_noise")
        }
        return replace(self, **noises)

    @property
    def first_error(self) -> float:
        """A first bound that `next_error` does not raise, so that the limits never tighten with time."""
        return max(self.initial_error, self.lasting_error)

    @property
    def lasting_error(self) -> float:
        room = 1 - self.remainder * self.rate
        return (self.remainder * self.state_noise + self.injected_noise) / room if room > 0 else np.inf

    def next_error(self, error: float) -> float:
        return self.remainder * self._miss(error) + self.injected_noise

    def surprise(self, error: float) -> Array:
        """The most by which the next measurement can differ from its prediction."""
        return self.output_noise + self.output_gains * self._miss(error)

    def margins(self, error: float, stages: Array | float) -> Array:
        """ρ(τ), by which the limits of each output (last axis) are tightened τ + 1 inputs ahead."""
        jump = self.correction * self._miss(error) + self.injected_noise
        spread = jump * self.rate * (1 - self.rate**stages) / (1 - self.rate)
        return self.surprise(error) + np.multiply.outer(spread, self.output_gains)

    def drift(self, difference: Array) -> Array:
        """The most by which two states that differ so much make any later output differ."""
        return self.output_gains * self.rate * float(np.linalg.norm(self.metric @ difference))

    def _miss(self, error: float) -> float:
        """The length of x⁺ − p."""
        return self.rate * error + self.state_noise


def _longest(matrix: Array) -> float:
    """At least ‖matrix·s‖₂ for |s| ≤ 1. It is exact for one or two columns."""
    return _ROUNDING * float(np.sqrt(abs(matrix.T @ matrix).sum()))
