"""The checker of small-gain certificates."""

from typing import Literal

import numpy as np

from ..models.box import Box
from ..models.graph import Model
from .channels import SmallGainForm, small_gain_form
from .contraction import Contraction
from .evidence import Evidence, as_array, require
from .interval import Interval
from .matrices import approximate_inverse, norm_upper, singular_lower


class SmallGainEvidence(Evidence):
    """The factor L of the metric P = LᵀL, the diagonal of D, and the λ and g that they show."""

    method: Literal["small-gain"] = "small-gain"
    metric: list[list[float]]
    multipliers: list[float]
    rate: float
    gain: float


def check_small_gain(
    evidence: SmallGainEvidence, model: Model, state_box: Box, input_range: Box
) -> Contraction:
    return check_form(evidence, small_gain_form(model, Interval.of(state_box), Interval.of(input_range)))


def check_form(evidence: SmallGainEvidence, form: SmallGainForm) -> Contraction:
    """Show ‖L δx⁺‖² ≤ λ²‖L δx‖² + g²‖δu‖² wherever the form holds.

    Let ‖L R ξ‖ ≥ s‖ξ‖ with s ≤ 1, and M = diag(L, D) · form · diag(R/λ, D⁻¹, 1/g). If ‖M‖ ≤ s, then
    ‖L δx⁺‖² + ‖D v‖² ≤ λ²‖L δx‖² + ‖D w‖² + g²‖δu‖², and ‖D w‖ ≤ ‖D v‖ because |w| ≤ |v|.
    """
    channels = sum(form.channel_sizes)
    states = form.matrix.shape[0] - channels
    inputs = form.matrix.shape[1] - states - channels
    metric = as_array(evidence.metric, (states, states), "metric")
    multipliers = as_array(evidence.multipliers, (channels,), "list of multipliers")
    require(0 < evidence.rate < 1, "the rate is not between 0 and 1")
    require(evidence.gain > 0 and (multipliers > 0).all(), "the gain and the multipliers must be positive")
    require(form.matrix.bounded, "the model's derivative is unbounded on the state box")
    inverse, stretch = approximate_inverse(metric)
    lower = singular_lower(metric)
    require(stretch > 0 and lower > 0, "the metric is singular")

    rows = Interval.concatenate(
        [metric @ form.matrix[:states], form.matrix[states:] * multipliers[:, None]], axis=0
    )
    divisors = np.concatenate([multipliers, np.full(inputs, evidence.gain)])
    scaled = Interval.concatenate([rows[:, :states] @ inverse / evidence.rate, rows[:, states:] / divisors])
    require(norm_upper(scaled) <= stretch, "the small-gain inequality does not hold")
    return Contraction(evidence.rate, evidence.gain, lower, norm_upper(metric), metric)
