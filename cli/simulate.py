"""`rnncert simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ..models.options import ReadOptions
from ..models.readers.faults import listed
from ..models.response import simulate
from ..models.state_files import write_state
from .options import ModelArgument, flag, reads_model
from .output import complain, require_separate, show


@reads_model
def command(
    model: ModelArgument,
    data: Annotated[Path, Argument(metavar="DATA", help="A CSV, text, .xlsx, .mat or .npz file.")],
    inputs: Annotated[
        str | None, flag("COLS", "The input columns, with commas. By default, those the model names.")
    ] = None,
    initial_state: Annotated[Path | None, flag("FILE", "Start from this state, not the model's own.")] = None,
    final_state: Annotated[Path | None, flag("FILE", "Write the last state, for --initial-state.")] = None,
    output: Annotated[
        Path | None, flag("OUT.csv", "Write here, not to standard output.", "-o", "--output")
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Run a model on the inputs in a data file, and write a CSV with one column for each output."""
    require_separate([output, final_state], [model, data])
    require_separate([output], [initial_state])  # The final state may replace the initial one.
    result = simulate(model, data, inputs, initial_state=initial_state, options=options)
    if output is None:
        show(result.csv().removesuffix("\n"))
    else:
        result.save(output)
        complain(f"Wrote {len(result.outputs):,} samples of {listed(result.output_names, 4)} to {output}.")
    if final_state is not None:
        write_state(final_state, result.model, result.final_state)
    for assumption in result.model.info.assumptions:
        complain(f"Assumed: {assumption}")
    for note in result.notes:
        complain(f"Note: {note}")
