"""`rnncert design`."""

import os
from pathlib import Path
from typing import Annotated

from ..certify.cost_weights import weight_text
from ..certify.nmpc_design import Design, design
from ..models.files import write_atomically
from ..models.options import ReadOptions
from ..reports.design import design_text
from ..reports.documents import design_document
from ..reports.escaping import printable
from .options import (
    WEIGHT_FORMS,
    Effort,
    InputRange,
    JsonFile,
    ModelArgument,
    Require,
    Seed,
    StoredCertificate,
    flag,
    reads_model,
)
from .output import complain, finish, progress_display, require_separate, show, write_json


@reads_model
def command(
    model: ModelArgument,
    q: Annotated[str, flag("Q", f"The state weight: {WEIGHT_FORMS}.", "--q")],
    r: Annotated[str, flag("R", "The input weight, in the same forms.", "--r")],
    s: Annotated[str | None, flag("S", "The terminal weight. By default, one is suggested.", "--s")] = None,
    m: Annotated[
        int | None, flag("M", "The steps simulated in the terminal cost. By default, the least.", "--m")
    ] = None,
    input_range: InputRange = None,
    save_s: Annotated[
        Path | None, flag("FILE", "Write as CSV the suggested S or, with --s, one for which M = 1 is enough.")
    ] = None,
    require: Require = "proved",
    certificate: StoredCertificate = None,
    effort: Effort = "quick",
    seed: Seed = 0,
    json: JsonFile = None,
    *,
    options: ReadOptions,
) -> None:
    """Check that an NMPC on a model is stable with these weights, and find the least tail length M."""
    weight_files = [Path(weight) for weight in (q, r, s) if weight and os.path.isfile(weight)]
    require_separate([json, save_s], [model, certificate, *weight_files])
    with progress_display() as progress:
        result = design(
            model,
            input_range,
            q=q,
            r=r,
            s=s,
            m=m,
            require=require,
            certificate=certificate,
            effort=effort,
            options=options,
            seed=seed,
            progress=progress,
        )
    show(design_text(result))
    write_json(json, design_document(result))
    if save_s is not None:
        _save(result, save_s, for_one_step=s is not None)
    finish(result.passed)


def _save(result: Design, path: Path, *, for_one_step: bool) -> None:
    weight, m = (result.terminal_weight, 1) if for_one_step else (result.s, result.m)
    if weight is None or result.basis is None or (result.broken and not for_one_step):
        complain(f"{path} was not written, as no such terminal weight was found.")
        return
    write_atomically(path, weight_text(weight))
    show(f"Wrote {printable(str(path))}. Pass it to --s, with --m {m}.")
