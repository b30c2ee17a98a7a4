"""From the contraction of each stage to μ, λ and γ of the whole model."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, inf, log

import numpy as np

from ..models.box import Array
from .contraction import Contraction
from .interval import Interval, up
from .matrices import norm_upper


@dataclass(frozen=True)
class Constants:
    """‖Δx_k‖₂ ≤ mu · rateᵏ ‖Δx_0‖₂ + gain · max ‖Δu‖₂."""

    mu: float
    rate: float
    gain: float

    @property
    def settling_steps(self) -> int:
        """Steps within which 99% of an initial error is forgotten."""
        return ceil(settling_time(self.mu, self.rate))


def settling_time(mu: float, rate: float) -> float:
    return (log(100) + log(mu)) / -log(rate) if 0 < rate < 1 else inf


@dataclass(frozen=True, eq=False)
class Cascade:
    """Contracting stages whose inputs v obey ‖Δv_i‖ ≤ Σ_{j<i} coupling[i, j]‖Δx_j‖ + exposure[i]‖Δu‖.

    The two terms of the δISS bound are found apart, and added through the trajectory that has the first
    initial state and the second input.
    """

    stages: Sequence[Contraction]
    coupling: Array
    exposure: Array

    @property
    def slowest_rate(self) -> float:
        return max(stage.rate for stage in self.stages)

    def mu(self, rate: float) -> float:
        """μ for the given λ under equal inputs, or infinity.

        Row i of `reach` bounds ‖Δx_i‖/λᵏ in terms of each stage's initial error. By induction on k, a stage
        whose input differs by at most λᵏ·drive keeps d ≤ λᵏ (d_0 + gain·drive/(λ − rate)).
        """
        if not self.slowest_rate <= rate < 1:
            return inf
        reach = np.zeros((len(self.stages), len(self.stages)))
        for index, stage in enumerate(self.stages):
            distance = Interval.of(stage.upper * np.eye(len(self.stages))[index])
            if self.coupling[index].any():
                drive = Interval.of(self.coupling[index]) @ reach
                distance = distance + drive * stage.gain / (Interval.of(rate) - stage.rate)
            reach[index] = (distance / stage.lower).high
        return norm_upper(reach)

    @property
    def gain(self) -> float:
        """γ under equal initial states: each stage sums a geometric series in its rate, or in its square."""
        largest = np.zeros(len(self.stages))
        for index, stage in enumerate(self.stages):
            rate = Interval.of(stage.rate)
            damping = 1.0 - rate if stage.metric is None else (1.0 - rate * rate).sqrt()
            drive = Interval.of(self.coupling[index]) @ largest + self.exposure[index]
            largest[index] = (drive * stage.gain / (damping * stage.lower)).high
        return norm_upper(largest[None])

    @property
    def smallest_rate(self) -> float:
        """The least λ with a finite μ. Coupled stages need one strictly above their own rates."""
        return float(up(self.slowest_rate)) if self.coupling.any() else self.slowest_rate

    def soonest_rate(self, limit: float = 1.0) -> float:
        """The λ whose (μ, λ) forgets soonest, below `limit` if that can be."""
        if not self.coupling.any():
            return self.slowest_rate
        top = limit if self.slowest_rate < limit < 1 else 1.0
        rates = self.slowest_rate + (top - self.slowest_rate) * np.geomspace(0.003, 0.9, 12)
        return min(rates.tolist(), key=lambda rate: settling_time(self.mu(rate), rate))
