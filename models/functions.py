"""The element-wise functions of the model graph.

Each is continuous and non-decreasing with slope at most 1. Other activations are compositions of
these with affine maps: see `nonlinearities`.
"""

from dataclasses import dataclass
from math import inf
from typing import Literal


@dataclass(frozen=True)
class Function:
    """A function and the closure [low, high] of its range. A clip is min(max(a, low), high)."""

    kind: Literal["sigmoid", "tanh", "clip", "softsign", "elu"]
    low: float
    high: float

    @property
    def is_gate(self) -> bool:
        return self.low >= 0 and self.high <= 1


def clip(low: float, high: float) -> Function:
    return Function("clip", float(low), float(high))


SIGMOID = Function("sigmoid", 0.0, 1.0)
TANH = Function("tanh", -1.0, 1.0)
SOFTSIGN = Function("softsign", -1.0, 1.0)
ELU = Function("elu", -1.0, inf)
RELU = clip(0.0, inf)
