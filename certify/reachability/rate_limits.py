"""Input sequences (runs, T, m) that change by at most a rate limit in each sample."""

import numpy as np

from ...models.box import Array, Box
from ...models.kernel.compiling import compiled

_MOST_LEVELS = 256


def slew_limited(inputs: Array, rate_limit: Array) -> Array:
    """The sequences as an actuator with this limit follows them."""
    followed = np.array(inputs, dtype=np.float64, order="C")
    _follow(followed, np.array(rate_limit))
    return followed


def steepest_input(gradient: Array, input_range: Box, rate_limit: Array) -> Array:
    """The input within the limits that nearly maximises Σ gradient ∘ input, by dynamic programming.

    The best total from time k on is concave in u_k, and the best input heads for its peak at full rate.
    """
    spans = input_range.high - input_range.low
    levels = np.ceil(np.clip(spans / rate_limit, 1, _MOST_LEVELS)).astype(np.int64)
    peaks = np.array(gradient, order="C")
    _find_peaks(peaks, levels, np.empty((2, _MOST_LEVELS + 2)))
    return slew_limited(input_range.low + spans / levels * peaks, rate_limit)


@compiled
def _follow(inputs: Array, rate_limit: Array) -> None:
    for run in range(inputs.shape[0]):
        for time in range(1, inputs.shape[1]):
            for channel in range(inputs.shape[2]):
                previous, limit = inputs[run, time - 1, channel], rate_limit[channel]
                wanted = inputs[run, time, channel]
                inputs[run, time, channel] = min(max(wanted, previous - limit), previous + limit)


@compiled
def _find_peaks(gradient: Array, levels: np.ndarray, slopes: Array) -> None:
    """Replace each entry by the level at which the total peaks.

    The total is held as its slopes between levels one step apart, in two rows that take turns.
    """
    for run in range(gradient.shape[0]):
        for channel in range(gradient.shape[2]):
            slopes[:] = 0.0
            for time in range(gradient.shape[1] - 1, -1, -1):
                later, now = slopes[time % 2], slopes[1 - time % 2]
                own, rising = gradient[run, time, channel], 0
                for level in range(levels[channel]):
                    slope = max(later[level + 2], 0.0) + min(later[level], 0.0) + own
                    now[level + 1] = slope
                    rising += slope > 0
                gradient[run, time, channel] = rising
