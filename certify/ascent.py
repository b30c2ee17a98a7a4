"""Steps of gradient ascent for a batch of input sequences or states, within their limits."""

from math import ceil

import numpy as np

from ..models.box import Array, Box
from .excitation import slew_limited

_MOST_LEVELS = 256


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
        self.goals = np.where(higher, _steepest_input(gradient, self.box, self.rate_limit), self.goals)
        self.shares = np.minimum(self.shares * np.where(higher, 1.5, 0.3), 1.0)
        return (self.best + self.shares * (self.goals - self.best)).clip(self.box.low, self.box.high)


def _steepest_input(gradient: Array, input_range: Box, rate_limit: Array) -> Array:
    """The input within the limits that nearly maximises Σ gradient ∘ input, by dynamic programming.

    The best total from time k on is concave in u_k. It is held as its slopes between levels one step apart,
    and the best input moves towards its peak as fast as it may.
    """
    peaks = np.empty_like(gradient)
    for channel, (low, high) in enumerate(input_range.pairs()):
        levels = ceil(np.clip((high - low) / rate_limit[channel], 1, _MOST_LEVELS))
        padded = np.zeros((len(gradient), levels + 2))
        for time in reversed(range(gradient.shape[1])):
            slopes = np.maximum(padded[:, 2:], 0) + np.minimum(padded[:, :-2], 0)
            padded[:, 1:-1] = slopes + gradient[:, time, channel, None]
            peaks[:, time, channel] = low + (high - low) / levels * (padded > 0).sum(axis=1)
    return slew_limited(peaks, rate_limit)
