"""Build a further check on an earlier result or a stored certificate, in place of a new search."""

from __future__ import annotations

import os
from typing import NamedTuple, TypeAlias, get_args

from ..models.box import Box, RangeLike
from ..models.errors import InputError
from ..models.graph import Model
from ..models.loading import ModelSource, load
from ..models.options import ReadOptions
from ..models.progress import Progress
from ..verification.certificate import Certificate
from .gate.results import CheckResult
from .results import ModelResult, Requirement
from .stored import load_certificate, verify

CertificateSource: TypeAlias = Certificate | str | os.PathLike[str]
Checked: TypeAlias = ModelResult | CheckResult
"""What `check` or `check_model` returned for one model."""


class Basis(NamedTuple):
    model: Model
    input_range: Box
    result: ModelResult | None
    """What is known on that range already."""
    notes: tuple[str, ...] = ()


def model_result(checked: Checked) -> ModelResult:
    return checked.result if isinstance(checked, CheckResult) else checked


def require_level(require: str) -> None:
    if require not in get_args(Requirement):
        raise InputError(f"Cannot require {require!r}. Choose proved or statistical.")


def find_basis(
    source: ModelSource | Checked,
    input_range: RangeLike | None,
    certificate: CertificateSource | None,
    options: ReadOptions | None,
    progress: Progress,
) -> Basis:
    """Read the model and its range, and pass any certificate through the checker."""
    from .verdict import input_box

    if isinstance(source, Checked):
        known = model_result(source)
        model, input_range = known.model, known.input_range if input_range is None else input_range
    else:
        known, model = None, load(source, options)
    if certificate is None:
        box = input_box(model, input_range)
        return Basis(model, box, known if known and known.input_range == box else None)

    if isinstance(certificate, str | os.PathLike):
        certificate = load_certificate(certificate)
    box = range_with(certificate, model, input_range)
    known, stale = confirm(certificate, model, box, progress)
    if known is not None:
        return Basis(model, box, known)
    reason = stale or "it holds only near an operating point"
    return Basis(model, box, None, (f"The certificate was not used: {reason}. A new search took its place.",))


def range_with(certificate: Certificate, model: Model, input_range: RangeLike | None) -> Box:
    """The range that was given, or else the model's own, or else the certificate's."""
    from .verdict import input_box

    if input_range is None and model.info.input_range is None and certificate.verdict != "proved-around":
        if certificate.model_hash != model.digest:
            raise InputError(
                "The certificate was made for other weights, so it gives no input range. Check the two files "
                "and any --layer, or pass --input-range LO:HI."
            )
        input_range = certificate.input_range
    return input_box(model, input_range)


def mismatch(certificate: Certificate, model: Model, input_range: Box) -> str | None:
    """Why a certificate is not about this model and range. It takes no time, and checks no evidence."""
    if certificate.model_hash != model.digest:
        return "it was made for other weights"
    # A narrower claim has a range of its own, and never stands in for a search.
    if certificate.input_range != input_range.pairs() and certificate.verdict != "proved-around":
        ends = ",".join(f"{low:.12g}:{high:.12g}" for low, high in certificate.input_range)
        return f"it was made for the input range {ends}"
    return None


def confirm(
    certificate: Certificate, model: Model, input_range: Box, progress: Progress
) -> tuple[ModelResult | None, str | None]:
    """The verdict that the checker grants on this range, or why the certificate is stale.

    A narrower claim that holds gives neither.
    """
    if stale := mismatch(certificate, model, input_range):
        return None, stale
    verification = verify(certificate, model, progress=progress)
    return verification.result, None if verification.holds else f"it does not hold ({verification.reason})"
