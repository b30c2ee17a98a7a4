"""What a stability condition offers to the optimiser, and the barrier that keeps it."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ..certify.descent import QuasiNewton
from ..models.box import Array

CLEARANCE = 2e-5
"""How far inside a condition training stays, so that rounding the weights to float32 does not break it."""


class Residuals(NamedTuple):
    values: Array
    """The condition holds if all are negative."""
    cost: float
    """A measure of how poor the condition's constants are, to be kept small too."""
    pull_back: Callable[[Array], tuple[Array, Array]]
    """The gradients of `cost` + c·`values`, given c, by the weights and by the condition's variables."""


class Condition(Protocol):
    start: Array
    """A first value for the condition's own variables, which are trained beside the weights."""

    def residuals(self, weights: Array, variables: Array, knee: float = np.inf) -> Residuals:
        """If every gap −CLEARANCE − residual is above `knee`, any such gaps with the same product will do."""
        ...


def barrier(
    condition: Condition, weights: Array, variables: Array, strength: float, steepest: float
) -> tuple[float, Array, Array]:
    """−strength·Σ log(−residual), continued as a straight line once its slope is `steepest`.

    Inside, it is an interior-point barrier; outside, the published piecewise linear penalty.
    Returns the value and its gradients by the weights and by the variables.
    """
    knee = strength / steepest
    residuals = condition.residuals(weights, variables, knee)
    gaps = -CLEARANCE - residuals.values
    held = np.maximum(gaps, knee)
    value = residuals.cost - strength * np.log(held).sum() + steepest * (held - gaps).sum()
    return float(value), *residuals.pull_back(strength / held)


@np.errstate(all="ignore")
def settled(condition: Condition, weights: Array, variables: Array) -> Array:
    """The condition's variables, fitted to fixed weights."""

    def objective(point: Array) -> tuple[float, Array]:
        value, _, gradient = barrier(condition, weights, point, 0.01, 10.0)
        return value, gradient

    optimiser = QuasiNewton(variables)
    optimiser.run(objective, 100)
    return optimiser.point


def holds(condition: Condition, weights: Array, variables: Array) -> bool:
    return bool((condition.residuals(weights, variables).values < -CLEARANCE / 2).all())
