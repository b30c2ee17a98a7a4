"""Bounds in the 2-norm on how far a signal moves when the state and the input do."""

from collections.abc import Iterable

import numpy as np

from ..models.box import Array
from ..models.graph import Activation, Affine, Blend, Model, Product, Signal, ancestors
from .elementary import enclose, enclose_slope
from .interval import Interval, quietly, up
from .matrices import norm_upper


def signal_gains(model: Model, ranges: list[Interval], signals: Iterable[Signal]) -> dict[Signal, Array]:
    """Gains k of each signal s, with ‖Δs‖ ≤ Σ_b k[b]‖Δx_b‖ + k[-1]‖Δu‖ over the state blocks b.

    They hold between any two points of the box that `ranges` came from. A gain is exactly zero where the
    signal does not depend on that block, and may be infinite.
    """
    unit = np.eye(len(model.states) + 1)
    gains = {0: unit[-1]} | {block.signal: unit[index] for index, block in enumerate(model.states)}

    def largest(interval: Interval) -> float:
        return float(interval.magnitude.max())

    for signal in ancestors(model.nodes, signals):
        match node := model.nodes[signal]:
            case Affine():
                terms = list(zip(map(norm_upper, node.weights), node.sources, strict=True))
            case Activation():
                terms = [(largest(enclose_slope(node.function, ranges[node.source])), node.source)]
            case Product():
                terms = [(largest(ranges[node.right]), node.left), (largest(ranges[node.left]), node.right)]
            case Blend():
                gate = enclose(node.function, ranges[node.gate])
                swing = enclose_slope(node.function, ranges[node.gate]) * (
                    ranges[node.kept] - ranges[node.fresh]
                )
                terms = [
                    (largest(gate), node.kept),
                    (largest(1.0 - gate), node.fresh),
                    (largest(swing), node.gate),
                ]
            case _:
                continue
        gains[signal] = weighted_sum([(factor, gains[source]) for factor, source in terms], len(unit))
    return gains


@quietly
def weighted_sum(terms: list[tuple[float, Array]], size: int) -> Array:
    """Σ factor·gains, rounded up, keeping exact zeros."""
    total = np.zeros(size)
    for factor, gains in terms:
        total = np.where(gains > 0, up(total + up(factor * gains)), total)
    return total
