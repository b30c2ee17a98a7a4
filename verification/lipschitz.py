"""Bounds in the 2-norm on how far a signal moves when the state and the input do."""

from collections.abc import Iterable

import numpy as np

from ..models.box import Array
from ..models.graph import Affine, Model, Signal, ancestors
from .enclosure import local_slopes
from .interval import Interval, quietly, up
from .matrices import norm_upper


def signal_gains(model: Model, ranges: list[Interval], signals: Iterable[Signal]) -> dict[Signal, Array]:
    """Gains k of each signal s, with ‖Δs‖ ≤ Σ_b k[b]‖Δx_b‖ + k[-1]‖Δu‖ over the state blocks b.

    They hold between any two points of the box that `ranges` came from. A gain is exactly zero where the
    signal does not depend on that block, and may be infinite.
    """
    unit = np.eye(len(model.states) + 1)
    gains = {0: unit[-1]} | {block.signal: unit[index] for index, block in enumerate(model.states)}
    for signal in ancestors(model.nodes, signals):
        if signal in gains:
            continue
        if isinstance(node := model.nodes[signal], Affine):
            terms = list(zip(map(norm_upper, node.weights), node.sources, strict=True))
        else:
            terms = [(float(slope.magnitude.max()), source) for slope, source in local_slopes(node, ranges)]
        gains[signal] = weighted_sum([(factor, gains[source]) for factor, source in terms], len(unit))
    return gains


@quietly
def weighted_sum(terms: list[tuple[float, Array]], size: int) -> Array:
    """Σ factor·gains, rounded up, keeping exact zeros."""
    total = np.zeros(size)
    for factor, gains in terms:
        total = np.where(gains > 0, up(total + up(factor * gains)), total)
    return total
