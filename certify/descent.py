"""Self-scaled BFGS, which keeps its curvature between calls so that the objective may change a little.

SciPy's minimisers neither keep it nor take objectives that are infinite outside their domain.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg.blas import dsymv, dsyr2, dtrsv  # pyright: ignore[reportAttributeAccessIssue]

from ..models.box import Array

Objective: TypeAlias = Callable[[Array], tuple[float, Array]]
"""The value and the gradient at a point. A value that is not finite rejects the point."""

DENSE_LIMIT = 1500
"""Up to this many variables a full inverse Hessian is cheap, and copes far better with kinks."""
_MEMORY = 60
_PATIENCE = 15
_TRIALS = 20


class QuasiNewton:
    """A minimiser whose `point` is always the best one found for the last objective."""

    def __init__(self, point: Array, first_step: float = 0.01, dense_limit: int = DENSE_LIMIT) -> None:
        self.point, self.value, self.first_step, self.dense_limit = point, np.inf, first_step, dense_limit
        self.restart()

    def restart(self) -> None:
        """Forget the curvature."""
        size = len(self.point)
        self._inverse = _Dense(size) if size <= self.dense_limit else _Limited(size)
        self._fresh = True

    def run(self, objective: Objective, evaluations: int, tolerance: float = 0.0) -> int:
        """Descend until about this many evaluations are spent, and return their number.

        It stops early if no step helps, or if several steps together gain less than `tolerance`.
        """
        self.value, gradient = objective(self.point)
        spent, values = 0, [self.value]
        while spent < evaluations and np.isfinite(self.value) and gradient.any():
            direction = -self._inverse.times(gradient)
            slope = float(gradient @ direction)
            length = min(1.0, (self.first_step if self._fresh else 1.0) / np.abs(direction).max())
            step, trials = _line_search(objective, self.point, self.value, direction, slope, length)
            spent += trials
            if step is None:
                if self._fresh:
                    break
                self.restart()
                continue
            self._learn(step.length * direction, step.gradient - gradient, -(step.length**2) * slope)
            self.point, self.value, gradient = self.point + step.length * direction, step.value, step.gradient
            values.append(self.value)
            if len(values) > _PATIENCE and values[-_PATIENCE - 1] - self.value < tolerance:
                break
        return spent

    def _learn(self, step: Array, change: Array, expected_curvature: float) -> None:
        curvature = float(step @ change)
        if curvature <= 1e-12 * np.linalg.norm(step) * np.linalg.norm(change):
            return
        if self._fresh:
            self._inverse.scale(curvature / float(change @ change))
        elif expected_curvature > curvature:
            # Plain BFGS is slow to lengthen steps that are too short, so scale them up (Al-Baali).
            self._inverse.scale(min(expected_curvature / curvature, 2.0))
        self._inverse.learn(step, change)
        self._fresh = False


class _Step(NamedTuple):
    length: float
    value: float
    gradient: Array


def _line_search(
    objective: Objective, point: Array, start: float, direction: Array, slope: float, length: float
) -> tuple[_Step | None, int]:
    """A step that meets the weak Wolfe conditions, which also suit kinks, and the evaluations spent."""
    if not slope < 0:
        return None, 1
    best, too_long = None, np.inf
    for trial in range(1, _TRIALS + 1):
        value, gradient = objective(point + length * direction)
        if value <= start + 1e-4 * length * slope and np.isfinite(gradient).all():
            best = _Step(length, value, gradient)
            if gradient @ direction >= 0.9 * slope:
                return best, trial
            length = 3 * length if too_long == np.inf else (length + too_long) / 2
        elif best is None:
            too_long, excess = length, value - start - slope * length
            length *= np.clip(-slope * length / (2 * excess), 0.1, 0.5) if 0 < excess < np.inf else 0.2
        else:
            too_long, length = length, (best.length + length) / 2
    return best, _TRIALS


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
    """The last few steps, which stand for the inverse Hessian of a large problem."""

    def __init__(self, size: int) -> None:
        # A ring, as moving the rows of a large problem would cost more than the products.
        self.steps, self.changes = np.empty((2, _MEMORY, size))
        self.products, self.count = np.zeros((_MEMORY, _MEMORY)), 0

    def times(self, vector: Array) -> Array:
        """The two-loop recursion, as two triangular solves."""
        if not self.count:
            return vector
        steps, changes = self.steps[: self.count], self.changes[: self.count]
        by_age = np.roll(np.arange(len(steps)), -self.count)
        products, shares = self.products[np.ix_(by_age, by_age)], np.empty(len(steps))
        shares[by_age] = first = dtrsv(products, (steps @ vector)[by_age])
        newest = changes[by_age[-1]]
        middle = (vector - shares @ changes) * (products[-1, -1] / (newest @ newest))
        shares[by_age] = dtrsv(products, products.diagonal() * first - (changes @ middle)[by_age], trans=1)
        return middle + shares @ steps

    def learn(self, step: Array, change: Array) -> None:
        row, self.count = self.count % _MEMORY, self.count + 1
        self.steps[row], self.changes[row] = step, change
        self.products[: self.count, row] = self.steps[: self.count] @ change

    def scale(self, factor: float) -> None:
        """Each product takes its scale from the last step."""
