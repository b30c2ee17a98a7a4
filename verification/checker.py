"""The only place that grants `proved` or `refuted`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import inf
from typing import Any, Literal

import numpy as np

from ..models.box import Box
from ..models.graph import Model
from ..models.options import ReadOptions
from ..models.progress import Progress, silent
from .certificate import (
    FORMAT,
    Claim,
    LocalCertificate,
    Proof,
    ProofCertificate,
    RefutationCertificate,
    Subject,
)
from .constants import Cascade, Constants, settling_time
from .evidence import as_array, require
from .invariant import state_box as standard_box
from .local import LocalEvidence, check_local
from .orbit import Counterexample, Orbit, check_counterexample, check_rate_floor
from .proofs import CheckedProof, ProofChecker

_SLACK = 1 + 1e-6
"""Claims are rounded up by this, so that they still follow under another machine's rounding."""


@dataclass(frozen=True, eq=False)
class Accepted:
    """A verdict, with everything that the checker established for the model with the certificate's hash."""

    verdict: Literal["proved", "refuted"]
    method: str
    certificate: ProofCertificate | RefutationCertificate
    input_range: Box
    state_box: Box
    constants: Constants | None = None
    smallest_rate: float | None = None
    rate_floor: float | None = None
    proofs: tuple[CheckedProof, ...] = ()


def verify_certificate(
    certificate: ProofCertificate | RefutationCertificate, model: Model, progress: Progress = silent
) -> Accepted:
    """Raise `Rejected` unless everything that the certificate claims is true of this model."""
    input_range = claimed_range(certificate, model)
    if isinstance(certificate, RefutationCertificate):
        box = standard_box(model, input_range)
        floor = check_counterexample(certificate.counterexample, model, box, input_range)
        return Accepted(
            "refuted", certificate.counterexample.method, certificate, input_range, box, rate_floor=floor
        )
    require(len(certificate.state_box) == model.state_size, "the state box has another size than the state")
    box = Box(
        np.array([-inf if low is None else low for low, _ in certificate.state_box]),
        np.array([inf if high is None else high for _, high in certificate.state_box]),
    )
    checker = ProofChecker(model, input_range, box, progress)
    return _accept(certificate, checker, [checker.check(proof) for proof in certificate.proofs])


def verify_local(certificate: LocalCertificate, model: Model) -> Constants:
    """The constants of a narrower claim. It is no verdict, so there is no `Accepted` for it."""
    found = check_local(certificate.evidence, model, claimed_range(certificate, model))
    return _claimed_constants(certificate, [Cascade([found], np.zeros((1, 1)), np.ones(1))])


def claimed_range(certificate: Subject, model: Model) -> Box:
    require(certificate.model_hash == model.digest, "it was made for other weights, as the hashes differ")
    low, high = as_array(certificate.input_range, (model.input_size, 2), "input range").T
    require((low < high).all(), "the input range is empty or reversed")
    return Box(low, high)


def issue_proof(
    checker: ProofChecker,
    proofs: Sequence[Proof],
    options: ReadOptions,
    slowest_orbit: Orbit | None = None,
    max_rate: float = 1.0,
) -> Accepted:
    """Claim the best that the proofs show, and keep those that the claims need.

    (μ, λ) is the pair that forgets soonest among those with λ ≤ `max_rate`, if there are any.
    """
    require(proofs, "there is no proof")
    checked = [checker.check(proof) for proof in proofs]
    decays = [(found, found.cascade.soonest_rate(max_rate)) for found in checked]
    soonest, rate = min(decays, key=lambda d: (d[1] > max_rate, settling_time(d[0].cascade.mu(d[1]), d[1])))
    fastest = min(checked, key=lambda found: found.cascade.smallest_rate)
    gentlest = min(checked, key=lambda found: found.cascade.gain)
    kept = list(dict.fromkeys([soonest, fastest, gentlest]))
    claims = _claims(soonest.cascade.mu(rate), rate, gentlest.cascade.gain)
    certificate = ProofCertificate(
        **_subject(checker.model, checker.input_range, options),
        **claims,
        verdict="proved",
        lambda_min=min(_above(fastest.cascade.smallest_rate), claims["lambda"]),
        state_box=[
            (low if low > -inf else None, high if high < inf else None)
            for low, high in checker.state_box.pairs()
        ],
        proofs=[found.proof for found in kept],
        slowest_orbit=slowest_orbit,
    )
    return _accept(certificate, checker, kept)


def issue_refutation(
    model: Model, input_range: Box, evidence: Counterexample, options: ReadOptions
) -> Accepted:
    subject = _subject(model, input_range, options)
    return verify_certificate(
        RefutationCertificate(**subject, verdict="refuted", counterexample=evidence), model
    )


def issue_local(
    model: Model, input_range: Box, evidence: LocalEvidence, options: ReadOptions
) -> LocalCertificate:
    cascade = Cascade([check_local(evidence, model, input_range)], np.zeros((1, 1)), np.ones(1))
    claims = _claims(cascade.mu(cascade.slowest_rate), cascade.slowest_rate, cascade.gain)
    subject = _subject(model, input_range, options)
    return LocalCertificate(**subject, **claims, verdict="proved-around", evidence=evidence)


def _accept(certificate: ProofCertificate, checker: ProofChecker, checked: list[CheckedProof]) -> Accepted:
    require(checked, "it holds no proof")
    cascades = [found.cascade for found in checked]
    constants = _claimed_constants(certificate, cascades)
    smallest = certificate.lambda_min
    require(smallest < 1 and any(c.smallest_rate <= smallest for c in cascades), "no proof shows lambda_min")
    floor = None
    if certificate.slowest_orbit is not None:
        floor = check_rate_floor(
            certificate.slowest_orbit, checker.model, checker.state_box, checker.input_range
        )
    method = "+".join(dict.fromkeys(stage.evidence.method for stage in checked[0].proof.stages))
    return Accepted(
        "proved",
        method,
        certificate,
        checker.input_range,
        checker.state_box,
        constants,
        smallest,
        floor,
        tuple(checked),
    )


def _claimed_constants(claim: Claim, cascades: list[Cascade]) -> Constants:
    require(0 < claim.rate < 1, "λ is not between 0 and 1")
    require(any(cascade.mu(claim.rate) <= claim.mu for cascade in cascades), "no proof shows this μ and λ")
    require(any(cascade.gain <= claim.gain for cascade in cascades), "no proof shows this gain")
    return Constants(claim.mu, claim.rate, claim.gain)


def _claims(mu: float, rate: float, gain: float) -> dict[str, Any]:
    require(mu * _SLACK < inf and gain * _SLACK < inf, "the proof gives no finite constants")
    return {"mu": mu * _SLACK, "lambda": _above(rate), "gain": gain * _SLACK}


def _above(rate: float) -> float:
    return rate + min(1e-12, (1 - rate) / 4)


def _subject(model: Model, input_range: Box, options: ReadOptions) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "model_hash": model.digest,
        "file_sha256": model.info.file_sha256,
        "read_options": {name: value for name, value in asdict(options).items() if value is not None},
        "input_range": input_range.pairs(),
    }
