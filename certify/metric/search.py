"""Search for a varying metric: what is worth trying, and what to tell the user when it fails."""

from dataclasses import dataclass

from ...models.box import Array, Box
from ...models.graph import Model
from ...models.progress import Progress, silent
from ...verification.metric.checker import MOST_AXES, MetricEvidence
from ..results import Effort
from .plans import QUICK_AXES, WORTHWHILE_AXES, plan_for

_THOROUGH = "--effort thorough"


@dataclass(frozen=True, eq=False)
class MetricOutcome:
    evidence: MetricEvidence | None = None
    """The checker has accepted it once in this process, so checking it again costs nothing."""
    proved_share: float = 0.0
    """The share of the volume of X × U on which a metric was proved to contract. Below 1 it proves nothing."""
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
    """Fit a metric and prove that it contracts on the invariant `state_box`, within a fixed amount of work."""
    axes = model.state_size + model.input_size
    untried = "A varying metric was not tried: "
    if axes > MOST_AXES:
        return MetricOutcome(description=f"{untried}it takes at most {MOST_AXES} states and inputs together.")
    if not (state_box.bounded and input_range.bounded):
        return MetricOutcome(description=f"{untried}it needs a bounded state set.")
    if rate_floor is not None and rate_floor >= 1:
        return MetricOutcome(description=f"{untried}an orbit of the model does not attract.")
    if effort == "quick" and axes > QUICK_AXES:
        chance = "usually proves" if axes <= WORTHWHILE_AXES else "sometimes proves"
        return MetricOutcome(
            description=f"{untried}the default effort does so up to {QUICK_AXES} states and inputs together.",
            advice=f"{_THOROUGH} takes a few minutes, and {chance} a model of this size.",
        )

    # Only now are the kernels needed, which take seconds to compile on a first run.
    from .campaign import Campaign
    from .samples import Domain

    campaign = Campaign(Domain(model, state_box, input_range), plan_for(model, effort), seed, progress)
    if evidence := campaign.run():
        return MetricOutcome(evidence, 1.0)
    if campaign.best is None:
        return MetricOutcome(
            proved_share=campaign.share,
            suspects=campaign.suspects(),
            description=f"No varying metric was found to contract: the best rate is {campaign.closest_rate:.4g}.",
            advice=f"{_THOROUGH} fits richer metrics, which is worth a few minutes."
            if effort == "quick"
            else None,
        )
    description = f"A varying metric contracts on all samples, but its proof needs about {campaign.best.cells:.0e} cells"
    if effort == "thorough":
        description += f"; the budget covered {min(campaign.share, 0.999):.1%} of the volume"
    within_reach = campaign.best.work < 10 * plan_for(model, "thorough").proof_work
    advice = f"{_THOROUGH} is likely to finish this proof." if effort == "quick" and within_reach else None
    return MetricOutcome(None, campaign.share, campaign.suspects(), description + ".", advice)
