"""Save, load and verify certificates."""

import os
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError
from threadpoolctl import threadpool_limits

from ..models import limits
from ..models.errors import InputError
from ..models.files import write_atomically
from ..models.graph import Model
from ..models.loading import ModelSource, load
from ..models.options import ReadOptions
from ..models.progress import Progress, silent
from ..verification.certificate import FORMAT, Certificate, LocalCertificate
from ..verification.checker import verify_certificate
from ..verification.evidence import Rejected
from .published import published_residuals
from .results import ModelResult, Verification
from .witness import narrow_claim, witness_of

CERTIFICATE_SUFFIX = ".cert.json"
MAX_CERTIFICATE_BYTES = 512 * 2**20


def certificate_json(certificate: Certificate) -> str:
    return certificate.model_dump_json(by_alias=True) + "\n"


def save_certificate(certificate: Certificate, path: str | os.PathLike[str]) -> None:
    write_atomically(path, certificate_json(certificate))


def parse_certificate(text: str | bytes) -> Certificate:
    try:
        return _reader().validate_json(text, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"][-1:] == ("format",) and first["type"] == "literal_error":
            raise InputError(
                f"This certificate has format {first['input']!r:.20}, and this rnncert reads format "
                f"{FORMAT}. Upgrade rnncert."
            ) from None
        place = ".".join(map(str, first["loc"][1:]))
        raise InputError(
            f"This is not a valid certificate ({f'{place:.100}: ' if place else ''}{first['msg']:.200}). "
            "Make one with `rnncert check MODEL --certificate FILE`."
        ) from None


def load_certificate(path: str | os.PathLike[str]) -> Certificate:
    try:
        limits.require_file(Path(path), MAX_CERTIFICATE_BYTES)
        return parse_certificate(Path(path).read_text(encoding="utf-8-sig", errors="replace"))
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {error}") from None


def verify(
    certificate: Certificate | str | os.PathLike[str],
    model: ModelSource,
    options: ReadOptions | None = None,
    *,
    progress: Progress = silent,
) -> Verification:
    """Check stored evidence against a model, without any search.

    A file is read as it was for the certificate, unless `options` say otherwise.
    """
    if isinstance(certificate, str | os.PathLike):
        certificate = load_certificate(certificate)
    if not isinstance(model, Model):
        model = load(model, _stored_options(certificate) if options in (None, ReadOptions()) else options)
    try:
        with threadpool_limits(1):
            if isinstance(certificate, LocalCertificate):
                return Verification(True, around=narrow_claim(certificate, model, model.info.input_range))
            accepted = verify_certificate(certificate, model, progress)
    except Rejected as error:
        return Verification(False, str(error))
    result = ModelResult(
        model,
        accepted.input_range,
        accepted.state_box,
        published_residuals(model, accepted.input_range, accepted.state_box),
        accepted,
        lambda_lower=accepted.rate_floor,
        witness=witness_of(accepted, model),
    )
    return Verification(True, result=result)


def _stored_options(certificate: Certificate) -> ReadOptions:
    try:
        return TypeAdapter(ReadOptions).validate_python(certificate.read_options)
    except ValidationError as error:
        raise InputError(f"The certificate's read options are invalid: {error.errors()[0]['msg']}") from None


@cache
def _reader() -> TypeAdapter[Certificate]:
    return TypeAdapter(Annotated[Certificate, Field(discriminator="verdict")])
