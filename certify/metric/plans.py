"""How much work each effort gets.

Proofs are measured in units of `campaign.cell_work`, of which a core does about 10¹⁰ a second.
"""

from typing import NamedTuple

from ...models.graph import Model
from ..results import Effort

QUICK_AXES = 6
WORTHWHILE_AXES = 8
"""States and inputs together, up to which the default effort tries and `thorough` usually succeeds."""


class Attempt(NamedTuple):
    """One fit from a fresh start."""

    shaping: int
    features: int
    samples: int
    rounds: int
    evaluations: int
    """Of the objective, in each round."""


class Plan(NamedTuple):
    attempts: tuple[Attempt, ...]
    cheap_work: float
    """A proof of this size is run at once, without fitting any further."""
    proof_work: float
    """All proofs together."""
    partial: bool
    """Whether to start a proof that cannot finish, to see how far it gets."""


def plan_for(model: Model, effort: Effort) -> Plan:
    small = Attempt(8, 12, 1024, 24, 50)
    if effort == "quick":
        return Plan((small,), 4e9, 2e10, partial=False)
    if model.state_size + model.input_size <= QUICK_AXES:
        return Plan(
            (small, Attempt(12, 20, 2048, 30, 80), Attempt(20, 32, 4096, 40, 100)), 2e10, 2.5e12, True
        )
    return Plan((Attempt(12, 20, 2048, 40, 80),), 5e10, 2.5e12, partial=True)
