"""A counterexample that needs no isolated orbit: an integrator, a frozen gate or a linear growth.

Rounding cannot tell a rate of exactly 1 from a slightly smaller one, so differences are followed in rational
numbers. An entry is NaN where it is not the same for all pairs of trajectories.
"""

from fractions import Fraction
from math import nan
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..models.box import Array, Box
from ..models.graph import Activation, Affine, Blend, Model, Product
from .elementary import enclose, enclose_slope
from .enclosure import signal_ranges
from .evidence import Evidence, Rejected, as_array, require
from .interval import Interval, quietly
from .invariant import require_invariant

Exact: TypeAlias = NDArray[Any]


class PersistentDifference(Evidence):
    """Under a constant input, some entries of a difference along `direction` grow by `factor` each step."""

    method: Literal["persistent-difference"] = "persistent-difference"
    input: list[float]
    direction: list[float]
    factor: float


@quietly
def check_persistence(
    evidence: PersistentDifference, model: Model, state_box: Box, input_range: Box
) -> float:
    """Raise `Rejected` unless two trajectories in the box never approach each other. Returns |factor|."""
    held = as_array(evidence.input, (model.input_size,), "input")
    direction = as_array(evidence.direction, (model.state_size,), "direction")
    require(input_range.contains(held), "the input lies outside the input range")
    require(abs(evidence.factor) >= 1, "the difference shrinks")
    require(np.all(state_box.low < state_box.high), "the state box has no interior")
    require_invariant(model, state_box, input_range)
    ranges = signal_ranges(model, Interval.of(state_box), Interval.of(held), update_only=True)
    # Give up entries until one step reproduces the rest. By induction, every later step then does.
    difference = _exact(direction)
    while np.any(_known(difference) & (difference != 0)):
        try:
            follows = _next_difference(model, ranges, difference) == difference * Fraction(evidence.factor)
        except OverflowError:  # A fraction that meets a NaN is first turned into a float.
            raise Rejected("the difference is too large to follow") from None
        if np.array_equal(follows, _known(difference)):
            break
        difference = np.where(follows, difference, nan)
    require(np.any(_known(difference) & (difference != 0)), "the difference is not shown to persist")
    return abs(evidence.factor)


def _next_difference(model: Model, ranges: list[Interval], difference: Exact) -> Exact:
    """Δx⁺ / t for any two states of the box with Δx = t·difference in its known entries."""
    changes = {0: _exact(np.zeros(model.input_size))}
    changes |= {b.signal: difference[at] for b, at in zip(model.states, model.state_slices, strict=True)}
    for signal in model.update_signals:
        match node := model.nodes[signal]:
            case Affine():
                changes[signal] = _exact(np.zeros(node.size))
                for source, weight in zip(node.sources, node.weights, strict=True):
                    known = _known(changes[source])
                    used = known & (changes[source] != 0)
                    changes[signal] += _exact(weight[:, used]) @ changes[source][used]
                    changes[signal][weight[:, ~known].any(axis=1)] = nan
            case Activation():
                slope = _constant(enclose_slope(node.function, ranges[node.source]))
                changes[signal] = _times(slope, changes[node.source])
            case Product():
                by_left = _times(_constant(ranges[node.right]), changes[node.left])
                changes[signal] = by_left + _times(_constant(ranges[node.left]), changes[node.right])
            case Blend():
                gate = _constant(enclose(node.function, ranges[node.gate]))
                opening = _times(
                    _constant(enclose_slope(node.function, ranges[node.gate])), changes[node.gate]
                )
                mixed = _times(gate, changes[node.kept]) + _times(1 - gate, changes[node.fresh])
                changes[signal] = np.where(opening == 0, mixed, nan)
            case _:
                pass
    return np.concatenate([changes[block.next] for block in model.states])


def _exact(values: Array) -> Exact:
    entries = [Fraction(value) if np.isfinite(value) else nan for value in values.flat]
    return np.array(entries, dtype=object).reshape(values.shape)


def _known(values: Exact) -> NDArray[np.bool_]:
    return np.array([not isinstance(value, float) for value in values])


def _constant(interval: Interval) -> Exact:
    return _exact(np.where(interval.low == interval.high, interval.low, nan))


def _times(left: Exact, right: Exact) -> Exact:
    return np.where((left == 0) | (right == 0), 0, left * right)
