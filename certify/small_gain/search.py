"""The gradient search for small-gain evidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import exp, sqrt
from typing import TypeAlias

import numpy as np
from scipy.linalg import solve_triangular

from ...models.box import Array
from ...verification.channels import SmallGainForm
from ...verification.small_gain import SmallGainEvidence
from ..descent import QuasiNewton
from .objectives import Scaling, Slope, gain_slope, least_gain, least_rate, rate_slope, settling_slope

Goal: TypeAlias = Callable[[Array, Scaling, float, float], Slope | None]

WORK = 2.5e11
"""Roughly the multiplications of one search at the default effort."""
_POLISHING = 4
"""Better constants are worth less than a verdict, so work after the first proof counts this many times."""
_MULTIPLIER_STEP = 3.0
"""A multiplier moves one row and column where the metric moves many, so it takes longer steps."""
_LARGEST_CONDITION = 1e7
_DENSE_LIMIT = 400
"""With more variables, a full inverse Hessian takes about as long as the objective."""


@dataclass(eq=False)
class Budget:
    """The work that is left, which several searches may share."""

    work: float = WORK

    @property
    def spent(self) -> bool:
        return self.work < WORK / 100


@dataclass(frozen=True, eq=False)
class Search:
    """Searches on one form."""

    matrix: Array
    channel_sizes: tuple[int, ...]
    budget: Budget

    @staticmethod
    def on(form: SmallGainForm, budget: Budget | None = None) -> "Search":
        return Search(form.matrix.centre_and_radius()[0], form.channel_sizes, budget or Budget())

    @property
    def states(self) -> int:
        return len(self.matrix) - sum(self.channel_sizes)

    def rate_floor(self) -> float:
        """A spectral radius that some choice of δ = ±1 attains. No small-gain certificate beats it."""
        if not np.abs(self.matrix).max() < 1e100:
            return np.inf
        n, rows = self.states, len(self.matrix)
        a, b, c, e = (
            self.matrix[:n, :n],
            self.matrix[:n, n:rows],
            self.matrix[n:, :n],
            self.matrix[n:, n:rows],
        )
        signs, best = np.ones(rows - n), 0.0
        for _ in range(4):
            loop = -e * signs
            inner = (
                solve_triangular(loop, c, lower=True, unit_diagonal=True, check_finite=False) if e.size else c
            )
            closed = a + (b * signs) @ inner
            if not np.isfinite(closed).all():
                return np.inf
            values, vectors = np.linalg.eig(closed)
            top = np.abs(values).argmax()
            best = max(best, float(abs(values[top])))
            if best >= 1 or not e.size:
                break
            # Move each δ the way that raises this eigenvalue's modulus.
            adjoint = np.linalg.pinv(vectors)[top] @ b
            adjoint = solve_triangular(-signs[:, None] * e, adjoint, lower=True, unit_diagonal=True, trans=1)
            signs = np.where((values[top].conj() * adjoint * (inner @ vectors[:, top])).real < 0, -1.0, 1.0)
        return best

    def start(self, metric: Array | None = None) -> Scaling | None:
        """A scaling inside the domain. As E is strictly triangular, steeply falling multipliers give one."""
        depth = np.repeat(np.arange(len(self.channel_sizes)), self.channel_sizes)
        metric = np.eye(self.states) if metric is None else metric / np.abs(metric).max()
        for ratio in 0.7 ** np.array([0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89]):
            scaling = Scaling(metric * ratio ** len(self.channel_sizes), ratio**depth)
            if scaling.metric.any() and least_rate(self.matrix * 1.1, scaling) < np.inf:
                return scaling
        return None

    def fastest(self, scaling: Scaling, good_enough: float = 0.0) -> Scaling:
        """The scaling of smallest rate. Its `rate` is that rate, and may be 1 or more."""
        best = scaling = replace(scaling, rate=least_rate(self.matrix, scaling))
        warm = best.rate < 1
        # Sharpness, most evaluations, tolerance, and the rate above which sharper rounds are hopeless.
        rounds = [(3, 100, 1e-2, 3.0), (30, 200, 1e-3, 1.1), (300, 250, 1e-4, 1.02), (3000, 300, 2e-5, 1.002)]
        for sharpness, evaluations, tolerance, hopeless in [*rounds, (3e4, 400, 1e-6, 1.0)]:
            if best.rate < good_enough or (sharpness > 3000 and best.rate < 0.999):
                break
            if warm and sharpness == 3:
                continue
            moved = self.descend(rate_slope, scaling, sharpness, 0.3 / sharpness, evaluations, tolerance)
            if moved is scaling:
                break
            scaling = replace(moved, rate=least_rate(self.matrix, moved))
            best = min(best, scaling, key=lambda found: found.rate)
            if best.rate > hopeless:
                break
        return best

    def soonest(self, scaling: Scaling) -> Scaling:
        """From a scaling of rate below 1, the one whose (μ, λ) forgets soonest."""
        gap = 1 - scaling.rate**2
        for sharpness, tolerance in ((20, 3e-3), (150, 1e-3)):
            scaling = self.descend(
                settling_slope, scaling, sharpness / gap, 0.3 * gap / sharpness, 150, tolerance
            )
        return replace(scaling, rate=least_rate(self.matrix, scaling))

    def gentlest(self, scaling: Scaling) -> Scaling:
        """From a scaling of rate below 1, the one of smallest γ."""
        scaling = replace(scaling, rate=(1 + scaling.rate) / 2)
        for barrier, tolerance in ((1.0, 2e-2), (0.1, 5e-3)):
            scaling = self.descend(gain_slope, scaling, 30, barrier, 200, tolerance)
        return scaling

    def descend(
        self,
        goal: Goal,
        origin: Scaling,
        sharpness: float,
        barrier: float,
        evaluations: int,
        tolerance: float,
    ) -> Scaling:
        """Minimise in coordinates relative to `origin`, which conditions the problem well.

        Returns `origin` itself if the budget is spent.
        """
        n = self.states

        def moved(point: Array) -> tuple[Scaling, Array]:
            change = np.eye(n) + point[: n * n].reshape(n, n)
            multipliers = origin.multipliers * np.exp(_MULTIPLIER_STEP * point[n * n : -1])
            return Scaling(change @ origin.metric, multipliers, origin.rate ** exp(point[-1])), change

        def objective(point: Array) -> tuple[float, Array]:
            scaling, change = moved(point)
            try:
                inverse = np.linalg.inv(change)
                condition = np.abs(scaling.metric).max() * np.abs(origin_inverse @ inverse).max()
                slope = (
                    goal(self.matrix, scaling, sharpness, barrier) if condition < _LARGEST_CONDITION else None
                )
            except np.linalg.LinAlgError:
                return np.inf, point
            if slope is None:
                return np.inf, point
            along_rate = slope.rate * np.log(scaling.rate)
            parts = [(slope.metric @ inverse.T).ravel(), _MULTIPLIER_STEP * slope.multipliers, [along_rate]]
            return slope.value, np.concatenate(parts)

        # Half of what is left, so that later rounds are never starved.
        cost = (max(len(self.matrix), 100) ** 3 + 20 * n**3) * (_POLISHING if origin.rate < 1 else 1)
        if (allowed := min(evaluations, int(self.budget.work / cost / 2))) < 2:
            return origin
        origin_inverse = np.linalg.inv(origin.metric)
        descent = QuasiNewton(np.zeros(n * n + len(origin.multipliers) + 1), 0.1, _DENSE_LIMIT)
        with np.errstate(all="ignore"):
            self.budget.work -= (1 + descent.run(objective, allowed - 1, tolerance)) * cost
        return moved(descent.point)[0]

    def evidence(self, scaling: Scaling, at_least: float = 0.0) -> SmallGainEvidence | None:
        """What the scaling shows at its rate or just above, with room for the checker's rounding."""
        if not scaling.rate < 1:
            return None
        padded = self.matrix * (1 + min(1e-7, (1 - scaling.rate) / 100))
        # Only P = LᵀL matters, so store its triangular factor, at a scale that reads well.
        size = sqrt(np.linalg.norm(scaling.metric) ** 2 / self.states)
        scaling = Scaling(np.linalg.qr(scaling.metric / size).R, scaling.multipliers / size, scaling.rate)
        least = least_rate(padded, scaling)
        rate = max(at_least if at_least < 1 else 0.0, scaling.rate, least + 1e-3 * min(1 - least, least))
        gain = least_gain(padded, replace(scaling, rate=rate)) if least < 1 else np.inf
        if not gain < np.inf:
            return None
        return SmallGainEvidence(
            metric=scaling.metric.tolist(), multipliers=scaling.multipliers.tolist(), rate=rate, gain=gain
        )

    def resume(self, guess: Scaling | SmallGainEvidence) -> Scaling | None:
        """A starting point from the scaling of a similar form, as far as it fits."""
        metric, multipliers = np.array(guess.metric), np.array(guess.multipliers)
        if metric.shape != (self.states, self.states) or np.linalg.matrix_rank(metric) < self.states:
            return self.start()
        fits = len(multipliers) == sum(self.channel_sizes) and (multipliers > 0).all()
        if fits and (rate := least_rate(self.matrix, Scaling(metric, multipliers))) < np.inf:
            return Scaling(metric, multipliers, rate)
        return self.start(metric)
