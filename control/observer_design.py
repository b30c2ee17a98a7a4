"""Searches for observer gains. They only propose: `verification.detector` decides."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from ..models.box import Array, Box
from ..models.forms import Forms
from ..models.graph import Activation, Blend, Model
from ..models.measurement import gate_observer, readout, state_observer
from ..models.recognise import recognise
from ..models.simulation import linearise
from ..verification.channels import small_gain_form
from ..verification.constants import settling_time
from ..verification.detector import CorrectionEvidence, GateEvidence, UncorrectedProof, with_free
from ..verification.evidence import Rejected
from ..verification.interval import Interval
from ..verification.small_gain import SmallGainEvidence, check_form

if TYPE_CHECKING:
    from ..certify.small_gain.search import Budget

_ROUNDS = 2
_REFIT_SHARE = 0.1
"""The share of one proof search's work that all rounds may spend. They only make the bound better."""
_WORTHWHILE = 0.98
"""A further round is made only if the last one cut the settling time to this share."""
_WEIGHT = 0.3


def small_gain_proof(
    graph: Model,
    state_box: Box,
    input_range: Box,
    start: SmallGainEvidence | None = None,
    *,
    improve: bool = True,
    budget: Budget | None = None,
) -> SmallGainEvidence | None:
    """A constant metric in which the whole graph contracts. Without `improve`, it is that of `start`."""
    from ..certify.small_gain.search import Search

    form = small_gain_form(graph, Interval.of(state_box), Interval.of(input_range))
    if not form.matrix.bounded:
        return None
    search = Search.on(form, budget)
    if improve and search.rate_floor() >= 1:
        return None
    scaling = search.start() if start is None else search.resume(start)
    if scaling is None:
        return None
    scaling = search.fastest(scaling, good_enough=1.0) if improve else scaling
    # The best metric of a deadbeat observer is too ill-conditioned for the checker, so keep the first too.
    for found in [search.soonest(scaling), scaling] if improve and scaling.rate < 1 else [scaling]:
        evidence = search.evidence(found)
        with suppress(Rejected):
            if evidence is not None and check_form(evidence, form):
                return evidence
    return None


def correction_observer(
    model: Model,
    state_box: Box,
    input_range: Box,
    proof: SmallGainEvidence,
    weight: float | None,
    rounds: int = _ROUNDS,
) -> CorrectionEvidence | None:
    """Remove the share `weight` of each output error by the smallest move in the metric of `proof`.

    For a linear head that cannot lengthen the error, so the model's proof carries over. Each round then fits
    the metric to the gain and the gain to the metric.
    """
    from ..certify.small_gain.search import Budget

    if (slope := output_slope(model, input_range)) is None:
        return None
    inputs, budget = with_free(input_range, model.output_size), Budget(_REFIT_SHARE * Budget().work)

    def attempt(gain: Array, start: SmallGainEvidence, refit: bool) -> CorrectionEvidence | None:
        graph = state_observer(model, gain)
        shown = small_gain_proof(graph, state_box, inputs, start, improve=refit, budget=budget)
        own = shown and _uncorrected(model, state_box, input_range, shown, proof)
        return shown and CorrectionEvidence(gain=gain.tolist(), proof=shown, uncorrected=own)

    # An NNARX's state is past measurements, so each may simply take the place of its prediction.
    if rounds and [layer.kind for layer in recognise(model)] == ["nnarx"]:
        for refit in (False, True):
            found = attempt((weight or 1.0) * np.linalg.pinv(slope).astype(float), proof, refit)
            if found and found.uncorrected:
                return found
    best, start, weight = None, proof, _WEIGHT if weight is None else weight
    for refit in [False] + [True] * rounds:
        inverse = np.linalg.inv(start.metric)
        gain = weight * inverse @ np.linalg.pinv(slope @ inverse, rcond=1e-6)
        # A curved head may bear only a part of the gain.
        found = next(filter(None, (attempt(share * gain, start, refit) for share in (1.0, 0.3, 0.1))), None)
        if found is None:
            continue
        if best and _settling(found) > _WORTHWHILE * _settling(best):
            break
        best, start = found if found.uncorrected else best, found.proof
    return best


def _uncorrected(
    model: Model, state_box: Box, input_range: Box, shown: SmallGainEvidence, own: SmallGainEvidence
) -> UncorrectedProof | None:
    """That the model contracts in the metric of `shown`, by the multipliers of its `own` proof or those."""
    for multipliers in (own.multipliers, shown.multipliers):
        start = shown.model_copy(update={"multipliers": multipliers})
        found = small_gain_proof(model, state_box, input_range, start, improve=False)
        if found and np.allclose(found.metric, shown.metric, rtol=1e-12, atol=1e-13):
            return UncorrectedProof(multipliers=found.multipliers, rate=found.rate, gain=found.gain)
    return None


def _settling(observer: CorrectionEvidence) -> float:
    return settling_time(np.linalg.cond(observer.proof.metric), observer.proof.rate)


def published_observer(model: Model, input_range: Box) -> GateEvidence | None:
    """The gains L_z and L_f that minimise the published λ_o of a GRU with a linear head y = C x + c.

    λ_o grows with ‖U_z − L_z C‖∞ and ‖U_f − L_f C‖∞ and has no other term in the gains. Each row of a gain
    acts on one row sum, so minimising the total of the row sums minimises both norms.
    """
    import cvxpy

    slope = output_slope(model, input_range)
    if slope is None or gate_observer(model, {}) is None:
        return None
    forms, gains, total = Forms(model, lambda _: False), {}, 0
    for node in (model.nodes[signal] for signal in model.update_signals):
        if isinstance(node, Activation | Blend) and node.function.is_gate:
            argument = node.gate if isinstance(node, Blend) else node.source
            weights = forms.affine(argument).weights
            recurrent = np.hstack(
                [weights.get(b.signal, np.zeros((node.size, len(b.initial)))) for b in model.states]
            )
            gains[argument] = cvxpy.Variable((node.size, model.output_size))
            total += cvxpy.sum(cvxpy.abs(recurrent - gains[argument] @ slope))
    if not gains:
        return None
    cvxpy.Problem(cvxpy.Minimize(total)).solve(solver=cvxpy.CLARABEL)
    return GateEvidence(gains={signal: gain.value.tolist() for signal, gain in gains.items()})


def output_slope(model: Model, input_range: Box) -> Array | None:
    """C, the derivative of the output by the newest state, at the model's initial state."""
    head = readout(model)
    return None if head is None else linearise(head, model.initial_state, input_range.centre).c
