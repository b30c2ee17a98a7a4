"""Search for a varying metric: what is worth trying, and what to tell the user when it fails."""

from dataclasses import dataclass

import numpy as np

from ...models.box import Array, Box
from ...models.graph import Model
from ...models.progress import Progress, silent
from ...verification.evidence import Rejected
from ...verification.metric.checker import MOST_AXES, MetricEvidence
from ..results import Effort
from .plans import QUICK_AXES, WORTHWHILE_AXES, plan_for

_THOROUGH = "--effort thorough"


@dataclass(frozen=True, eq=False)
class MetricOutcome:
    evidence: MetricEvidence | None = None
    """Its claims have been proved in this process, so checking it costs nothing more."""
    proved_share: float = 0.0
    """The share of X × U on which a metric was proved to contract. Below 1 it proves nothing."""
    suspects: tuple[tuple[Array, Array], ...] = ()
    """Pairs of a state and an input where no metric that was tried contracts: hints for the orbit search."""
    description: str = ""
    """A sentence on what was tried in vain."""
    advice: str | None = None


def search_metric(
    model: Model,
    input_range: Box,
    state_box: Box,
    *,
    effort: Effort = "quick",
    rate_floor: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> MetricOutcome:
    """Fit a metric and prove that it contracts on the invariant `state_box`, within a budget of work."""
    axes = model.state_size + model.input_size
    untried = "A varying metric was not tried: "
    if axes > MOST_AXES:
        return MetricOutcome(description=f"{untried}it takes at most {MOST_AXES} states and inputs together.")
    if not (state_box.bounded and input_range.bounded):
        return MetricOutcome(description=f"{untried}it needs a bounded state set.")
    if rate_floor is not None and rate_floor >= 1:
        return MetricOutcome(description=f"{untried}an orbit of the model does not attract.")
    if effort == "quick" and axes > QUICK_AXES:
        chance = "usually" if axes <= WORTHWHILE_AXES else "only now and then"
        advice = f"{_THOROUGH} takes a few minutes, and {chance} proves a model of this size."
        return MetricOutcome(
            description=f"{untried}the default effort does so up to {QUICK_AXES} states and inputs together.",
            advice=advice,
        )

    # LLVM is slow to load, and most checks never get here.
    from .campaign import Campaign
    from .samples import Domain

    domain = Domain(model, state_box, input_range)
    try:
        # A trial step of the fit may overflow. The descent then takes a shorter one.
        with np.errstate(all="ignore"):
            campaign = Campaign(domain, plan_for(axes, effort), seed, progress)
            evidence = campaign.run()
    except (Rejected, np.linalg.LinAlgError) as error:
        return MetricOutcome(description=f"The search for a varying metric stopped: {error}.")
    if evidence is not None:
        return MetricOutcome(evidence, 1.0)

    if (best := campaign.best) is not None:
        description = (
            f"A varying metric contracts on all samples, but its proof needs about {best.cells:.0e} cells"
        )
        promising = best.work < 3 * plan_for(axes, "thorough").proof_work
        advice = f"{_THOROUGH} is likely to finish this proof." if promising else None
    else:
        description = "No varying metric was proved to contract"
        if 0 <= campaign.least_growth < 10:
            description += (
                f": the best one stretches distances by up to {np.exp(campaign.least_growth):.4g} a step"
            )
        advice = f"{_THOROUGH} fits richer metrics, which is worth a few minutes."
    if campaign.share > 0:
        description += f". The budget went as far as {min(100 * campaign.share, 99.9):.3g}% of the volume"
    advice = advice if effort == "quick" else None
    return MetricOutcome(None, campaign.share, campaign.suspects(), description + ".", advice)
