"""From a model to an NMPC that learns."""

from typing import Any

from ...certify.results import ModelResult
from ...models.box import RangeLike
from ...models.errors import InputError, NotCertified
from ...models.loading import ModelSource
from ...models.weights import weight_vector
from ...verification.detector import CorrectionEvidence
from ..building import controller_for, drawn_up, nmpc
from ..controller import Nmpc
from ..observer_design import correction_observer
from ..tuning import whole_model_proof
from .controller import Learning, LifelongNmpc, mode_of
from .memory import Drift

MAX_WINDOW = 20_000


def lifelong_nmpc(
    source: ModelSource,
    input_range: RangeLike | None = None,
    *,
    window: int = 200,
    interval: int = 50,
    pull: float = 1.0,
    drift: Drift = "global",
    evaluations: int = 60,
    max_rate: float | None = None,
    seed: int = 0,
    **settings: Any,
) -> LifelongNmpc:
    """An NMPC that fits its model to the last `window` samples, once every `interval`.

    `pull` holds the model near the last one, and 0 is plain fine-tuning. `drift` says whether what is learnt
    in one region should carry over to the others. `max_rate` is the rate that is kept through all switches.
    `settings` are those of `nmpc`, and hold for every model.
    """
    limits = {
        "window": (window, 20, MAX_WINDOW),
        "interval": (interval, 1, 10**9),
        "pull": (pull, 0, 10**6),
        "evaluations": (evaluations, 1, 10**5),
    }
    for name, (value, low, high) in limits.items():
        if not low <= value <= high:
            raise InputError(f"{name} cannot be {value}. Give a number from {low} to {high:,}.")
    if drift not in ("global", "local"):
        raise InputError(f"drift cannot be {drift!r}. Choose global or local.")
    if settings.get("offset_free") == "integral":
        raise InputError('Lifelong learning has no integral action. Use offset_free = "disturbance".')
    first = nmpc(source, input_range, **settings)
    if not len(weight_vector(first.model)):
        raise InputError("The model has no trainable weights, so it cannot learn. Use plain NMPC.")
    if (proof := whole_model_proof(first.design.result)) is None:
        raise NotCertified(
            "Lifelong learning needs one small-gain proof for the whole model, and none was found. "
            "`rnncert repair` makes a model that has one."
        )
    mode = mode_of(first)
    slowest = max(proof.rate, mode.model.rate, (mode.observer or mode.model).rate)
    rate = float(slowest**0.25) if max_rate is None else max_rate
    if not slowest < rate < 1:
        raise InputError(f"max_rate is {rate}. Give one between the first design's {slowest:.6g} and 1.")

    def redesign(result: ModelResult) -> Nmpc:
        plan, own = first.design.blueprint, whole_model_proof(result)
        observer = plan.observer
        if isinstance(observer, CorrectionEvidence) and own is not None:
            # With no rounds of search it keeps the model's metric, so its switch needs no dwell time either.
            place = result.model, result.state_box, result.input_range
            observer = correction_observer(*place, own, settings.get("observer_weight"), rounds=0) or observer
        weights = settings.get("q"), settings.get("r"), settings.get("s"), settings.get("m")
        fields = {"observer": observer, "horizon": plan.horizon, "iterations": plan.iterations}
        return controller_for(drawn_up(result, first.design.input_range, weights, **fields))

    return LifelongNmpc(
        first, proof, redesign, Learning(window, interval, pull, drift, evaluations, rate, seed)
    )
