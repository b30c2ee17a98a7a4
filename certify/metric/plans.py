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
    """Each squeezed state gets one more."""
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
    first = Attempt(6, 8, 1024, 30, 44, 0.15)
    if effort == "quick":
        return Plan((first,), 7, 3e9, 7e10, 0.0)
    if axes <= QUICK_AXES:
        richer = Attempt(14, 22, 3072, 40, 60, 0.1), Attempt(24, 36, 6144, 50, 100, 0.05)
        return Plan((first, *richer), 14, 3e10, 3e12, 2e11)
    # A metric with a constant N is less likely to contract, but its proof takes a fraction of the work.
    plain = (Attempt(0, 10, 2048, 36, 44, 0.15),) if axes > QUICK_AXES + 1 else ()
    shaped = Attempt(5, 10, 2048, 36, 44, 0.5), Attempt(14, 24, 3072, 30, 80, 0.5)
    return Plan((*plain, *shaped), 12, 2e11, 4.2e12, 2e11)
