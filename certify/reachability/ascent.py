"""Steps of gradient ascent for a batch of input sequences or states, within their limits."""

import numpy as np

from ...models.box import Array, Box
from .rate_limits import steepest_input


class BoxAscent:
    """Rprop: each coordinate has a stride, which grows while its gradient keeps its sign.

    The gradient's size is no guide, because it shrinks geometrically into the past.
    """

    def __init__(self, box: Box) -> None:
        self.box, self.strides, self.signs = box, np.array(0.2), np.array(0.0)

    def step(self, points: Array, gradient: Array, heights: Array) -> Array:
        signs = np.sign(gradient)
        self.strides = np.minimum(self.strides * np.where(signs * self.signs < 0, 0.5, 1.2), 0.5)
        self.signs = signs
        return (points + signs * self.strides * self.box.radius).clip(self.box.low, self.box.high)


class RateLimitedAscent:
    """Frank-Wolfe: move part of the way to the steepest input. A mixture of the two keeps the rate limit."""

    def __init__(self, box: Box, rate_limit: Array) -> None:
        self.box, self.rate_limit = box, rate_limit
        self.heights, self.shares = np.array(-np.inf), np.array(0.3)
        self.best = self.goals = np.array(0.0)

    def step(self, points: Array, gradient: Array, heights: Array) -> Array:
        higher = ((heights > self.heights) | (self.best.ndim == 0))[:, None, None]
        self.heights = np.fmax(heights, self.heights)
        self.best = np.where(higher, points, self.best)
        self.goals = np.where(higher, steepest_input(gradient, self.box, self.rate_limit), self.goals)
        self.shares = np.minimum(self.shares * np.where(higher, 1.5, 0.3), 1.0)
        return (self.best + self.shares * (self.goals - self.best)).clip(self.box.low, self.box.high)
