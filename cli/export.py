"""`rnncert export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..certify.door import Target, export
from ..certify.stored import load_certificate
from ..models.options import ReadOptions
from ..reports.export import export_text
from .options import Effort, InputRange, ModelArgument, reads_model
from .output import finish, progress_display, show


@reads_model
def command(
    model: ModelArgument,
    output: Annotated[Path, Option("-o", "--output", metavar="PATH", help="The file to write.")],
    input_range: InputRange = None,
    to: Annotated[
        Target | None, Option("--to", help="The format. By default, the suffix of PATH says.")
    ] = None,
    effort: Effort = "quick",
    certificate: Annotated[
        Path | None,
        Option(metavar="FILE", help="A stored certificate of the model, to start the proof from."),
    ] = None,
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
