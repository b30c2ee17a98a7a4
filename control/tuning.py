"""Choose what the user left open: the observer, and the cost."""

import os
from contextlib import suppress
from typing import Literal, TypeAlias

import numpy as np

from ..certify.cost_weights import WeightLike, weight_matrix
from ..certify.nmpc_design import Design, check_design, suggest_design
from ..certify.results import Effort, ModelResult
from ..certify.reuse import CertificateSource
from ..certify.stored import load_certificate
from ..certify.verdict import prove
from ..models.box import Array, Box, RangeLike
from ..models.errors import InputError, NotCertified
from ..models.graph import Model
from ..models.progress import Progress, silent
from ..models.simulation import linearise
from ..verification.detector import ObserverEvidence, OpenLoopEvidence, check_detector
from ..verification.evidence import Rejected
from ..verification.small_gain import SmallGainEvidence
from .blueprint import MAX_TAIL
from .design import passed, proved_by
from .equilibrium import Equilibria
from .observer_design import correction_observer, output_slope, published_observer, small_gain_proof

ObserverMethod: TypeAlias = Literal["auto", "small-gain", "published", "open-loop"]

_HIDDEN_SHARE = 0.01
"""The default Q weighs the outputs, plus this share of that weight spread over all states."""
_INPUT_SHARE = 0.05
"""The default R weighs an input's full range this much against an output's."""


def certified(
    model: Model,
    input_range: RangeLike | None,
    certificate: CertificateSource | None,
    effort: Effort = "quick",
    progress: Progress = silent,
    state_cover: Box | None = None,
) -> ModelResult:
    """A proved result, from the certificate if there is one and else from a search."""
    if certificate is not None:
        stored = load_certificate(certificate) if isinstance(certificate, str | os.PathLike) else certificate
        return proved_by(stored, model)
    result = prove(model, input_range, effort=effort, state_cover=state_cover, progress=progress)
    if result.verdict != "proved":
        raise NotCertified(
            f"{model.info.path or 'The model'} is not proved δISS on {result.input_range}, so it gets no "
            "controller. `rnncert check` says why, and `rnncert repair` makes a model that is."
        )
    return result


def whole_model_proof(result: ModelResult) -> SmallGainEvidence | None:
    """One constant metric for all states: the certificate's, or else a new one."""
    for checked in result.accepted.proofs if result.accepted else ():
        first, *others = checked.proof.stages
        if (
            not others
            and isinstance(first.evidence, SmallGainEvidence)
            and first.blocks == sorted(first.blocks)
        ):
            return first.evidence
    return small_gain_proof(result.model, result.state_box, result.input_range)


def choose_observer(
    result: ModelResult, method: ObserverMethod, weight: float | None = None
) -> ObserverEvidence:
    """With "auto", the first method that the checker accepts. No correction at all is always accepted."""
    model, box, inputs = result.model, result.state_box, result.input_range

    def correction() -> ObserverEvidence | None:
        proof = whole_model_proof(result)
        return proof and correction_observer(model, box, inputs, proof, weight)

    searches = {
        "small-gain": correction,
        "published": lambda: published_observer(model, inputs),
        "open-loop": OpenLoopEvidence,
    }
    if method != "auto" and method not in searches:
        raise InputError(f"There is no observer {method!r}. Choose auto, {', '.join(searches)}.")
    assert result.constants is not None
    for search in searches.values() if method == "auto" else [searches[method]]:
        with suppress(Rejected):
            if (found := search()) and check_detector(found, model, box, inputs, result.constants):
                return found
    raise NotCertified(f'No {method} observer is shown to converge for this model. Use observer = "auto".')


def choose_weights(
    result: ModelResult,
    equilibria: Equilibria,
    q: WeightLike | None,
    r: WeightLike | None,
    s: WeightLike | None,
    m: int | None,
) -> Design:
    """A passing design that keeps what was given."""
    tracking = _tracking_weight(equilibria)
    q = tracking if q is None else weight_matrix(q, len(tracking), "Q")
    if r is None:
        # Relative to Q, so that scaling Q alone changes nothing.
        scale = np.trace(q) / np.trace(tracking)
        r = np.diag(_INPUT_SHARE * scale / (2 * equilibria.input_range.radius) ** 2)
    design = passed(suggest_design(result, q, r, m) if s is None else check_design(result, q, r, s, m))
    if design.m is None or design.m > MAX_TAIL:
        raise InputError(
            f"M = {design.m:,} is past the solver's limit of {MAX_TAIL:,}. Leave s and m to be chosen."
        )
    return design


def _tracking_weight(equilibria: Equilibria) -> Array:
    """Weighs a state by the output error that it causes, as a share of each output's range."""
    model, centre = equilibria.model, equilibria.samples[0]
    slope = output_slope(model, equilibria.input_range)
    slope = linearise(model, centre.state, centre.input).c if slope is None else slope
    seen = slope.T / equilibria.output_span**2 @ slope
    return (seen + seen.T) / 2 + _HIDDEN_SHARE * (np.trace(seen) or 1.0) / len(seen) * np.eye(len(seen))
