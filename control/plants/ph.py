"""A pH neutralisation tank."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...models.box import Array, parse_range
from .plant import PhysicalPlant

# The reaction invariants W_a (first row) and W_b of the acid, buffer and base streams, in mol/L.
STREAM_INVARIANTS = np.array([[3e-3, -30e-3, -3.05e-3], [0.0, 3e-2, 5e-5]])
FIRST_PK = 6.35
SECOND_PK = 10.25


@dataclass(frozen=True)
class PhNeutralisation(PhysicalPlant):
    """A base flow (mL/s) neutralises an acid flow. The buffer flow is the usual disturbance.

    The state is the two reaction invariants (mol/L) and the level (cm). Lengths are in cm and flows in mL/s.
    """

    acid_flow: float = 16.6
    buffer_flow: float = 0.55
    section: float = 207.0
    outlet_depth: float = 11.5
    valve_coefficient: float = 4.59
    valve_exponent: float = 0.607

    sample_time = 10.0
    input_names = ("q3",)
    output_names = ("pH",)
    input_range = parse_range("12.5:17", 1)
    nominal_input = (15.6,)
    settling_samples = 50

    def derivative(self, state: Array, inputs: Array) -> Array:
        flows = np.array([self.acid_flow, self.buffer_flow, inputs[0]])
        inflow, level = flows.sum(), state[2]
        mixing = (STREAM_INVARIANTS @ flows - inflow * state[:2]) / level
        outflow = self.valve_coefficient * (level + self.outlet_depth) ** self.valve_exponent
        return np.array([mixing[0], mixing[1], inflow - outflow]) / self.section

    def output(self, state: Array) -> Array:
        from scipy.optimize import brentq

        charge, carbonate = state[:2].tolist()

        def imbalance(ph: float) -> float:
            second = 10 ** (ph - SECOND_PK)
            dissociated = (1 + 2 * second) / (1 + 10 ** (FIRST_PK - ph) + second)
            return charge + 10 ** (ph - 14) - 10**-ph + carbonate * dissociated

        return np.array([brentq(imbalance, 0.0, 14.0)])

    def rest(self, inputs: ArrayLike) -> Array:
        flows = np.array([self.acid_flow, self.buffer_flow, *np.atleast_1d(inputs)])
        level = (flows.sum() / self.valve_coefficient) ** (1 / self.valve_exponent) - self.outlet_depth
        return np.array([*(STREAM_INVARIANTS @ flows / flows.sum()), level])
