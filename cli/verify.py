"""`rnncert verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ..certify.stored import verify
from ..models.errors import InputError
from ..models.options import ReadOptions
from ..reports.documents import verification_document
from ..reports.text import verification_text
from .options import JsonFile, ModelArgument, reads_model
from .output import finish, progress_display, require_separate, show, write_json

_MODEL_SUFFIXES = (".onnx", ".pt", ".pth", ".safetensors", ".keras", ".h5")


@reads_model
def command(
    certificate: Annotated[
        Path, Argument(metavar="CERTIFICATE", help="A file that `rnncert check --certificate` wrote.")
    ],
    model: ModelArgument,
    json: JsonFile = None,
    *,
    options: ReadOptions,
) -> None:
    """Check a stored proof or counterexample against a model, without any search.

    The file is read as it was for the certificate, unless a flag says otherwise. Exit codes: 0 the evidence
    holds, whether it proves or refutes; 1 it does not hold; 2 could not check.
    """
    if certificate.suffix in _MODEL_SUFFIXES and model.suffix == ".json":
        raise InputError("The certificate comes first: rnncert verify CERTIFICATE MODEL.")
    require_separate([json], [certificate, model])
    with progress_display() as progress:
        verification = verify(certificate, model, options, progress=progress)
    show(verification_text(str(model), str(certificate), verification))
    write_json(json, verification_document(str(model), verification))
    finish(verification.holds)
