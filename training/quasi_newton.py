"""Self-scaled BFGS, kept alive between calls so that the objective may change a little in between.

These models have a few hundred weights. A full inverse Hessian then costs less than one simulation,
and reaches in a few thousand steps errors that first-order methods do not reach at all.
"""

from collections import deque
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg.blas import dsymv, dsyr2  # pyright: ignore[reportAttributeAccessIssue]

from ..models.box import Array

Objective: TypeAlias = Callable[[Array], tuple[float, Array]]
"""The value and the gradient at a point. A value that is not finite rejects the point."""

DENSE_LIMIT = 1500
FIRST_STEP = 0.01
LONGEST_STEP = 1.0
TRIALS = 20


class _Dense:
    """The lower triangle of the inverse Hessian."""

    def __init__(self, size: int) -> None:
        self.matrix = np.eye(size, order="F")

    def times(self, vector: Array) -> Array:
        return dsymv(1.0, self.matrix, vector, lower=1)

    def learn(self, step: Array, change: Array) -> None:
        curvature = 1 / (step @ change)
        mapped = self.times(change)
        other = curvature * ((1 + curvature * (change @ mapped)) / 2 * step - mapped)
        self.matrix = dsyr2(1.0, step, other, a=self.matrix, lower=1, overwrite_a=1)

    def scale(self, factor: float) -> None:
        self.matrix *= factor


class _Limited:
    """The last few steps, which stand for the inverse Hessian of a large model."""

    def __init__(self, size: int) -> None:
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=60)

    def times(self, vector: Array) -> Array:
        result, shares = vector.copy(), []
        for step, change, curvature in reversed(self.pairs):
            shares.append(curvature * (step @ result))
            result -= shares[-1] * change
        if self.pairs:
            _, change, curvature = self.pairs[-1]
            result /= curvature * (change @ change)
        for step, change, curvature in self.pairs:
            result += (shares.pop() - curvature * (change @ result)) * step
        return result

    def learn(self, step: Array, change: Array) -> None:
        self.pairs.append((step, change, float(1 / (step @ change))))

    def scale(self, factor: float) -> None:
        """Each product takes its scale from the last step."""


class QuasiNewton:
    """A minimiser whose `point` is always the best one found for the last objective."""

    def __init__(self, point: Array) -> None:
        self.point = point
        self.value = np.inf
        self._forget()

    def _forget(self) -> None:
        self.inverse = (_Dense if len(self.point) <= DENSE_LIMIT else _Limited)(len(self.point))
        self.fresh = True

    def run(self, objective: Objective, evaluations: int) -> None:
        """Descend until about this many evaluations are spent, or until no step helps."""
        self.value, gradient = objective(self.point)
        while evaluations > 0 and np.isfinite(self.value) and gradient.any():
            direction = -self.inverse.times(gradient)
            slope, reach = float(gradient @ direction), np.abs(direction).max()
            length = min(1.0, (FIRST_STEP if self.fresh else LONGEST_STEP) / reach)
            length, value, found, spent = _search(objective, self.point, self.value, direction, slope, length)
            evaluations -= spent
            if found is None:
                if self.fresh:
                    return
                self._forget()
                continue
            step, change = length * direction, found - gradient
            self.point, self.value, gradient = self.point + step, value, found
            if (curvature := float(step @ change)) > 1e-12 * np.linalg.norm(step) * np.linalg.norm(change):
                # Plain BFGS is slow to lengthen steps that are too short, so scale them up (Al-Baali).
                shortfall = -length * length * slope / curvature
                if self.fresh:
                    self.inverse.scale(curvature / float(change @ change))
                elif shortfall > 1:
                    self.inverse.scale(min(shortfall, 2.0))
                self.inverse.learn(step, change)
                self.fresh = False


def _search(
    objective: Objective, point: Array, start: float, direction: Array, slope: float, length: float
) -> tuple[float, float, Array | None, int]:
    """A step that meets the weak Wolfe conditions, which also suit the kinks of interval bounds."""
    short, long = 0.0, np.inf
    best, best_gradient = start, None
    trial = 0
    for trial in range(1, TRIALS + 1):  # noqa: B007
        if not slope < 0:
            break
        value, gradient = objective(point + length * direction)
        if value <= start + 1e-4 * length * slope and np.isfinite(gradient).all():
            short, best, best_gradient = length, value, gradient
            if gradient @ direction >= 0.9 * slope:
                break
            length = 3 * length if long == np.inf else (short + long) / 2
        elif short == 0:
            long, excess = length, value - start - slope * length
            length *= np.clip(-slope * length / (2 * excess), 0.1, 0.5) if 0 < excess < np.inf else 0.2
        else:
            long, length = length, (short + length) / 2
    return short, best, best_gradient, trial
