"""`rnncert design`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from ..certify.cost_weights import weight_text
from ..certify.nmpc_design import design
from ..models.files import write_atomically
from ..models.options import ReadOptions
from ..reports.design import design_text
from .options import Effort, InputRange, JsonFile, ModelArgument, Require, Seed, reads_model
from .output import complain, finish, progress_display, require_separate, show, write_json


@reads_model
def command(
    model: ModelArgument,
    q: Annotated[
        str,
        Option("--q", metavar="Q", help='The state weight: 2, a diagonal 1,2, a matrix "2,1;1,2" or a file.'),
    ],
    r: Annotated[str, Option("--r", metavar="R", help="The input weight, in the same forms.")],
    s: Annotated[str, Option("--s", metavar="S", help="The terminal weight, in the same forms.")],
    m: Annotated[
        int | None,
        Option("--m", metavar="M", help="The steps simulated in the terminal cost. By default, the least."),
    ] = None,
    input_range: InputRange = None,
    save_s: Annotated[
        Path | None, Option(metavar="FILE", help="Write a terminal weight for which M = 1 is enough, as CSV.")
    ] = None,
    require: Require = "proved",
    effort: Effort = "quick",
    seed: Seed = 0,
    json: JsonFile = None,
    *,
    options: ReadOptions,
) -> None:
    """Check the weights and horizon of an NMPC against a model's constants."""
    require_separate(
        [json, save_s], [model, *(Path(weight) for weight in (q, r, s) if os.path.isfile(weight))]
    )
    with progress_display() as progress:
        result = design(
            model,
            input_range,
            q=q,
            r=r,
            s=s,
            m=m,
            require=require,
            effort=effort,
            options=options,
            seed=seed,
            progress=progress,
        )
    if save_s is not None and result.terminal_weight is not None:
        write_atomically(save_s, weight_text(result.terminal_weight))
    elif save_s is not None:
        complain(f"{save_s} was not written, as there is no terminal weight for M = 1.")
    write_json(json, result.as_json())
    show(design_text(result, save_s))
    finish(result.passed)
