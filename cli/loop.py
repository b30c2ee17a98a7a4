"""rnncert loop"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import JsonFile
from .output import complain, finish, progress_display, show, write_json


def command(
    spec: Annotated[Path, Argument(metavar="SPEC", help="The TOML file that specifies the loop.")],
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FOLDER", help="Where run.csv and run.png go. The default is NAME-run."
        ),
    ] = None,
    bundle: Annotated[
        Path | None,
        Option("--bundle", metavar="FILE", help="Also export the controller with its certificates."),
    ] = None,
    json: JsonFile = None,
) -> None:
    """Run a certified controller on a simulated plant, and report how it tracks."""
    from ..control.loops.runner import CSV_NAME, PICTURE_NAME, loop
    from ..models.errors import NotCertified

    output = output or Path(f"{spec.stem}-run")
    try:
        with progress_display() as progress:
            result = loop(spec, output, bundle=bundle, progress=progress)
    except NotCertified as error:
        figures = dict.fromkeys(["rmse", "offset", "input_violation", "output_violation"])
        write_json(json, {"format": 1, **figures, "passed": False, "notes": [str(error)]})
        complain(f"{spec}: {error}")
        finish(False)
    write_json(json, result.as_json())
    show(f"{spec}: {len(result.inputs):,} steps, {'within' if result.passed else 'OUTSIDE'} the limits")
    figures = {
        "RMS tracking error": result.rmse,
        "offset at the end": result.offset,
        "input violation": result.input_violation,
        "output violation": result.output_violation,
    }
    for name, share in figures.items():
        show(f"  {name:<20}{100 * share:.3g}% of the range")
    sections = {
        "Checked": result.conditions.checked,
        "Assumed": result.conditions.assumed,
        "Notes": result.findings.notes,
    }
    for title, sentences in sections.items():
        if sentences:
            show("\n  - ".join([f"{title}:", *sentences]))
    show(f"Wrote {output / CSV_NAME} and {output / PICTURE_NAME}" + (f", and {bundle}" if bundle else ""))
    finish(result.passed)
