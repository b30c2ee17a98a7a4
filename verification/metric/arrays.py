"""The metric L(x).

    L(x) = e^v N diag(e^−r),     N = B_0 + Σ_j t_j B_j,     v = wᵀt + pᵀs + sᵀQs + αᵀr,     t = tanh(A s + b).

For a squeezed state, s = asinh(k x) and r = log √(1 + k²x²). For the others, s = x and r = 0.
"""

from typing import NamedTuple

from ...models.box import Array


class Metric(NamedTuple):
    """The arrays of L(x), for n states and k features."""

    base: Array
    """B_0, of shape (n, n)."""
    directions: Array
    """A, of shape (k, n)."""
    offsets: Array
    """b, of shape (k,)."""
    shapes: Array
    """The B_j of the first features, of shape (at most k, n, n). The other features only enter v."""
    weights: Array
    """w, of shape (k,)."""
    slope: Array
    """p, of shape (n,)."""
    bowl: Array
    """Q, of shape (n, n)."""
    squeeze: Array
    """k, of shape (n,). It is 0 for a state that is not squeezed."""
    powers: Array
    """α, of shape (n,)."""
