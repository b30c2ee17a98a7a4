"""Limits that are part of a graph, so that they hold whatever its weights are."""

import numpy as np

from ..models.box import Box
from ..models.builder import GraphBuilder
from ..models.functions import clip
from ..models.graph import Signal

_MARGIN = 2e-7
"""More than the rounding to single precision, which could otherwise move a limit outward."""


def saturated(graph: GraphBuilder, signal: Signal, limits: Box) -> Signal:
    """Each element of the signal, clipped to just inside its limits. An end may be infinite."""
    parts = []
    for index, (low, high) in enumerate(limits.pairs()):
        margin = _MARGIN * max((abs(end) for end in (low, high) if np.isfinite(end)), default=0.0)
        parts.append(graph.activation(clip(low + margin, high - margin), graph.select(signal, [index])))
    return graph.concatenate(*parts)
