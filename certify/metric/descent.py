"""BFGS that keeps its curvature estimate while the objective changes from one round to the next.

The dense form copes far better than the limited-memory one with a nearly non-smooth largest singular value.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dsymv, dsyr2  # pyright: ignore[reportAttributeAccessIssue]

from ...models.box import Array

_TRIALS = 12


class Descent:
    def __init__(self, start: Array) -> None:
        self.point = start
        self.restart()

    def restart(self) -> None:
        self._inverse_hessian = np.asfortranarray(0.1 * np.eye(len(self.point)))

    def run(self, objective: Callable[[Array], tuple[float, Array]], evaluations: int) -> float:
        """Move `point` downhill with about that many calls of the objective. Returns its last value."""
        value, gradient = objective(self.point)
        while evaluations > 0 and np.isfinite(value):
            direction = -dsymv(1.0, self._inverse_hessian, gradient)
            slope, length = direction @ gradient, min(1.0, 1.0 / (np.abs(direction).max() + 1e-300))
            for _ in range(_TRIALS):
                new_value, new_gradient = objective(self.point + length * direction)
                evaluations -= 1
                if new_value < value + 1e-4 * length * slope:
                    break
                length *= 0.3
            else:
                self.restart()
                continue
            self._learn(length * direction, new_gradient - gradient, -length * gradient)
            self.point, value, gradient = self.point + length * direction, new_value, new_gradient
        return value

    def _learn(self, step: Array, change: Array, expected: Array) -> None:
        """Powell's damping keeps the estimate positive definite where the objective is not convex."""
        curvature, assumed = step @ change, step @ expected
        if curvature < 0.2 * assumed:
            share = 0.8 * assumed / (assumed - curvature)
            change, curvature = share * change + (1 - share) * expected, 0.2 * assumed
        if curvature > 0:
            image = dsymv(1.0, self._inverse_hessian, change)
            partner = (0.5 * (1 + change @ image / curvature) * step - image) / curvature
            self._inverse_hessian = dsyr2(1.0, step, partner, a=self._inverse_hessian, overwrite_a=True)
