"""The operations that the walks over a graph need beyond +, −, * and @.

The checkers use this class as it is. Training subclasses it with unrounded, differentiable intervals, so
that its penalty and the certificate come from the same walks.
"""

from typing import Any

import numpy as np

from ..models.functions import Function
from .elementary import enclose, enclose_slope
from .interval import Interval, up


class Arithmetic:
    """Outward-rounded intervals."""

    def interval(self, low: Any, high: Any) -> Any:
        return Interval(low, high)

    def value(self, function: Function, argument: Any) -> Any:
        return enclose(function, argument)

    def slope(self, function: Function, argument: Any) -> Any:
        return enclose_slope(function, argument)

    def centre_and_root(self, coefficient: Any) -> tuple[Any, Any]:
        """Numbers with the coefficient inside centre ± root²."""
        centre, radius = coefficient.centre_and_radius()
        return centre, up(np.sqrt(radius))

    def unit_columns(self, rows: int, start: int, count: int) -> Any:
        """`count` columns of the identity matrix, from column `start`."""
        return Interval.of(np.eye(rows, count, -start))

    def concatenate(self, parts: list[Any]) -> Any:
        """Join along the last axis."""
        return Interval.concatenate(parts)


RIGOROUS = Arithmetic()
