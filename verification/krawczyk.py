"""Krawczyk's test that a map has a zero near an approximate one."""

from collections.abc import Callable

import numpy as np

from .interval import Interval, quietly

_INFLATIONS = 8


@quietly
def enclose_zero(residual: Interval, slopes: Callable[[Interval], Interval]) -> Interval | None:
    """A box Y with F(y) = 0 for exactly one y in it, or None if the test fails.

    `residual` holds F(0), and F(a) − F(b) ∈ slopes(Y)(a − b) for all a and b in Y. For any matrix R, the
    map y − R F(y) takes Y into K = −R F(0) + (I − R slopes(Y)) Y. If K lies in the interior of Y, then R
    and every slope are invertible, and Brouwer's fixed point is the zero.
    """
    zero = np.zeros(residual.shape)
    try:
        inverse = np.linalg.inv(slopes(Interval.of(zero)).centre_and_radius()[0]).astype(np.float64)
    except np.linalg.LinAlgError:
        return None
    image = newton_step = -(inverse @ residual)
    for _ in range(_INFLATIONS):
        if not image.bounded:
            break
        radius = 1.5 * image.magnitude + 1e-9 * image.magnitude.max()
        box = Interval(-radius, radius)
        image = newton_step + (np.eye(len(zero)) - inverse @ slopes(box)) @ box
        if np.all(image.magnitude < radius):
            return box
    return None
