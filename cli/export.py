"""`rnncert export`."""

from pathlib import Path
from typing import Annotated

from ..certify.door import Target, export
from ..certify.stored import load_certificate
from ..models.options import ReadOptions
from ..reports.export import export_text
from .options import Effort, InputRange, ModelArgument, flag, reads_model
from .output import finish, progress_display, show

_FORMATS = "The format; by default, the suffix of PATH says. onnx-step takes one sample and the state."


@reads_model
def command(
    model: ModelArgument,
    output: Annotated[Path, flag("PATH", "The file to write.", "-o", "--output")],
    input_range: InputRange = None,
    to: Annotated[Target | None, flag(None, _FORMATS, "--to")] = None,
    effort: Effort = "quick",
    certificate: Annotated[Path | None, flag("FILE", "A stored certificate to start the proof from.")] = None,
    *,
    options: ReadOptions,
) -> None:
    """Prove a model on its weights as they are written, and export it with its certificate.

    A model that is not proved over the whole input range is not exported, and the exit code is 1.
    """
    with progress_display() as progress:
        done = export(
            model,
            input_range,
            to=to,
            path=output,
            effort=effort,
            warm_start=certificate and load_certificate(certificate),
            options=options,
            progress=progress,
        )
    show(export_text(str(model), done))
    finish(done.passed)
