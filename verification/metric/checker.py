"""The evidence that a varying metric contracts, and its replay."""

from functools import partial
from typing import Literal

import numpy as np

from ...models.box import Box
from ...models.graph import Model
from ...models.progress import Progress, silent
from ..contraction import Contraction
from ..evidence import Evidence, as_array, require
from .arrays import Metric

MOST_AXES = 10
"""States and inputs together."""
MOST_FEATURES = 128
MOST_CELLS = 2**32


class MetricEvidence(Evidence):
    """The arrays of `Metric`, the constants that they show, and how many cells each claim may take."""

    method: Literal["varying-metric"] = "varying-metric"
    base: list[list[float]]
    directions: list[list[float]]
    offsets: list[float]
    shapes: list[list[list[float]]]
    weights: list[float]
    slope: list[float]
    bowl: list[list[float]]
    squeeze: list[float] | None = None
    powers: list[float] | None = None
    rate: float
    gain: float
    lower: float
    upper: float
    cells: int


def stated_metric(evidence: MetricEvidence, states: int) -> Metric:
    n, k = states, len(evidence.offsets)
    require(k <= MOST_FEATURES, f"the metric takes at most {MOST_FEATURES} features")
    require(len(evidence.shapes) <= k, "the metric has more shapes than features")
    shapes = [(n, n), (k, n), (k,), (len(evidence.shapes), n, n), (k,), (n,), (n, n), (n,), (n,)]
    absent = {"shapes": np.empty((0, n, n)), "squeeze": np.zeros(n), "powers": np.zeros(n)}
    stated = {name: value or absent.get(name, value) for name, value in evidence}
    fields = zip(Metric._fields, shapes, strict=True)
    return Metric(*(as_array(stated[name], shape, f"metric's {name}") for name, shape in fields))


def check_metric(
    evidence: MetricEvidence, model: Model, state_box: Box, input_range: Box, progress: Progress = silent
) -> Contraction:
    """The distance is the length, measured by ‖L(x) dx‖, of the shortest path inside the state box.

    The caller shows that the box is invariant. The four claims then give the four constants.
    """
    # LLVM is slow to load, and most certificates do not need it.
    from . import claims
    from .bisection import prove

    n = model.state_size
    require(
        n + model.input_size <= MOST_AXES, f"a varying metric takes at most {MOST_AXES} states and inputs"
    )
    require((len(state_box), len(input_range)) == (n, model.input_size), "the boxes do not fit the model")
    require(state_box.bounded and input_range.bounded, "a varying metric needs bounded states and inputs")
    require(0 < evidence.cells <= MOST_CELLS, f"a proof takes 1 to {MOST_CELLS} cells")
    require(0 < evidence.rate < 1, "the rate is not between 0 and 1")
    require(evidence.gain > 0 and 0 < evidence.lower < evidence.upper, "the metric's bounds are not in order")
    metric = stated_metric(evidence, n)

    for name, claim in {
        "lower bound": claims.lower_claim(metric, state_box, model.input_size, evidence.lower),
        "upper bound": claims.upper_claim(metric, state_box, model.input_size, evidence.upper),
        "input gain": claims.gain_claim(metric, model, state_box, input_range, evidence.gain),
        "contraction": claims.contraction_claim(metric, model, state_box, input_range, evidence.rate),
    }.items():
        outcome = prove(claim, evidence.cells, partial(progress, f"Proving the metric's {name}"))
        reason = (
            "fails, or has no margin, at some point" if len(outcome.stuck) else "needs more cells than stated"
        )
        require(outcome.complete, f"the metric's {name} {reason}")
    return Contraction(evidence.rate, evidence.gain, evidence.lower, evidence.upper)
