"""The quadruple tank, in its non-minimum-phase setting."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike

from ...models.box import Array, parse_range
from .plant import PhysicalPlant

GRAVITY = 9.81
SECONDS_PER_HOUR = 3600.0


@dataclass(frozen=True)
class QuadrupleTank(PhysicalPlant):
    """Two pumps (m³/h) fill four tanks. The state is the four levels (m), and the lower two are measured.

    Pump a sends the share `split_a` to tank 1 and the rest to tank 4, which drains into tank 2.
    Pump b sends `split_b` to tank 2 and the rest to tank 3, which drains into tank 1. Areas are in m².
    """

    outlet_1: float = 1.31e-4
    outlet_2: float = 1.51e-4
    outlet_3: float = 0.927e-4
    outlet_4: float = 0.882e-4
    section: float = 0.06
    split_a: float = 0.3
    split_b: float = 0.4

    sample_time = 15.0
    input_names = ("qa", "qb")
    output_names = ("h1", "h2")
    input_range = parse_range("0:3.26,0:4", 2)
    nominal_input = (1.63, 2.0)
    settling_samples = 100

    def derivative(self, state: Array, inputs: Array) -> Array:
        drains = [
            outlet * sqrt(2 * GRAVITY * max(level, 0.0))
            for outlet, level in zip(self._outlets, state.tolist(), strict=True)
        ]
        pumped = self._pumped(*inputs.tolist())
        net = [
            pumped[0] + drains[2] - drains[0],
            pumped[1] + drains[3] - drains[1],
            pumped[2] - drains[2],
            pumped[3] - drains[3],
        ]
        return np.array(net) / self.section

    def advance(self, state: Array, inputs: Array) -> Array:
        # A tank empties in finite time, and the integrator would step past the bottom.
        return np.maximum(super().advance(state, inputs), 0.0)

    def output(self, state: Array) -> Array:
        return state[:2].copy()

    def rest(self, inputs: ArrayLike) -> Array:
        flows = np.array(self._pumped(*np.asarray(inputs, dtype=np.float64)))
        flows[:2] += flows[2:]
        return (flows / self._outlets) ** 2 / (2 * GRAVITY)

    @property
    def _outlets(self) -> tuple[float, ...]:
        return self.outlet_1, self.outlet_2, self.outlet_3, self.outlet_4

    def _pumped(self, flow_a: float, flow_b: float) -> tuple[float, ...]:
        """What the pumps send to each tank, in m³/s."""
        a, b = flow_a / SECONDS_PER_HOUR, flow_b / SECONDS_PER_HOUR
        return self.split_a * a, self.split_b * b, (1 - self.split_b) * b, (1 - self.split_a) * a
