"""How much work each effort gets.

Proofs are measured in units of `survey.cell_work`, of which a core does about 10¹⁰ a second.
"""

from typing import NamedTuple

from ..results import Effort

QUICK_AXES = 6
WORTHWHILE_AXES = 7
"""The most states and inputs for the default effort, and for a likely proof."""


class Attempt(NamedTuple):
    """One fit from a fresh start."""

    shaping: int
    features: int
    samples: int
    rounds: int
    evaluations: int
    """Of the objective, in each round."""
    caution: float
    """How much a bent metric is penalised. A straighter one takes fewer cells, but contracts less."""


class Plan(NamedTuple):
    attempts: tuple[Attempt, ...]
    first_rounds: int
    """A metric that contracts sooner than this still gains a much better rate from the next rounds."""
    cheap_work: float
    """A proof of this size is run at once, without fitting any further."""
    proof_work: float
    """All proofs together."""
    trial_work: float
    """The start that is made on a proof that cannot finish."""


def plan_for(axes: int, effort: Effort) -> Plan:
    first = Attempt(6, 10, 1024, 30, 44, 0.15)
    if effort == "quick":
        return Plan((first,), 7, 3e9, 1e11, 0.0)
    if axes <= QUICK_AXES:
        richer = Attempt(14, 22, 3072, 40, 60, 0.1), Attempt(24, 36, 6144, 50, 100, 0.05)
        return Plan((first, *richer), 14, 3e10, 3e12, 2e11)
    return Plan((Attempt(5, 8, 2048, 24, 60, 1.0), Attempt(14, 24, 3072, 30, 80, 0.5)), 6, 2e11, 4.5e12, 2e11)
