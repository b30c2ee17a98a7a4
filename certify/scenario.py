"""How many random samples a scenario bound needs."""

from bisect import bisect_left
from math import ceil, log

import numpy as np

from ..models.errors import InputError

DEFAULT_EPSILON = 0.01
DEFAULT_BETA = 1e-6
MAX_SAMPLES = 10**8


def sample_count(epsilon: float, beta: float, dimension: int) -> int:
    """The least N with Σ_{i<d} C(N, i) εⁱ (1 − ε)^(N−i) ≤ β.

    If d numbers are fitted to enclose N independent samples then, with confidence 1 − β, a fresh sample
    escapes with probability at most ε (Campi and Garatti, 2008).
    """
    for name, value, usual in (("epsilon", epsilon, DEFAULT_EPSILON), ("beta", beta, DEFAULT_BETA)):
        if not 0 < value < 1:
            raise InputError(f"{name} is {value:g}, but it must lie between 0 and 1, such as {usual:g}.")
    enough = ceil(min(2 / epsilon * (dimension - log(beta)), MAX_SAMPLES + 1))
    counts = range(dimension, enough + 1)
    count = dimension + bisect_left(counts, True, key=lambda n: _log_tail(n, epsilon, dimension) <= log(beta))
    if count > MAX_SAMPLES:
        raise InputError(f"epsilon {epsilon:g} needs more than {MAX_SAMPLES:,} samples. Raise epsilon.")
    return count


def _log_tail(count: int, epsilon: float, dimension: int) -> float:
    index = np.arange(dimension - 1)
    ratios = np.log((count - index) / (index + 1) * epsilon / (1 - epsilon))
    return count * np.log1p(-epsilon) + np.logaddexp.reduce(np.cumsum([0.0, *ratios]))
