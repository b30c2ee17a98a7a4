"""L-BFGS for objectives that are infinite outside their domain, which SciPy's line search cannot take."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg.blas import dtrsv  # pyright: ignore[reportAttributeAccessIssue]

from ..models.box import Array

Objective: TypeAlias = Callable[[Array], tuple[float, Array] | None]
"""The value and gradient, or None outside the domain."""

_MEMORY = 30
_PATIENCE = 15


def minimise(objective: Objective, start: Array, evaluations: int, tolerance: float) -> tuple[Array, int]:
    """Descend until the value falls by less than `tolerance` over several steps or the budget is spent.

    Returns the best point and the number of evaluations made.
    """
    point, used = start, 1
    if (current := objective(point)) is None:
        return point, used
    value, gradient = current
    steps, changes = np.empty((0, len(point))), np.empty((0, len(point)))
    history = [value]
    while used < evaluations and gradient.any():
        direction = -_scaled(gradient, steps, changes)
        length = min(1.0, 1.0 / np.abs(direction).max())
        while True:
            trial, used = objective(point + length * direction), used + 1
            if trial is not None and trial[0] <= value + 1e-4 * length * (gradient @ direction):
                break
            length *= 0.3
            if length < 1e-10 or used >= evaluations:
                return point, used
        step, change = length * direction, trial[1] - gradient
        if step @ change > 1e-10 * np.sqrt((step @ step) * (change @ change)):
            steps, changes = (
                np.vstack([steps[1 - _MEMORY :], step]),
                np.vstack([changes[1 - _MEMORY :], change]),
            )
        point, (value, gradient) = point + step, trial
        history.append(value)
        if len(history) > _PATIENCE and history[-_PATIENCE - 1] - value < tolerance:
            break
    return point, used


def _scaled(gradient: Array, steps: Array, changes: Array) -> Array:
    """The inverse Hessian estimate times the gradient: the two-loop recursion as two triangular solves."""
    if not len(steps):
        return 0.1 * gradient / np.abs(gradient).max()
    products = steps @ changes.T
    first = dtrsv(products, steps @ gradient)
    middle = (gradient - first @ changes) * (products[-1, -1] / (changes[-1] @ changes[-1]))
    return middle + dtrsv(products, products.diagonal() * first - changes @ middle, trans=1) @ steps
