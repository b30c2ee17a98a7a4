"""rnncert loop"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .options import JsonFile
from .output import complain, finish, progress_display, require_separate, show, write_json

if TYPE_CHECKING:
    from ..control.loops.result import LoopResult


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
    from ..control.loops.spec import files_read
    from ..models.errors import NotCertified

    output = output or Path(f"{spec.stem}-run")
    written = [path for path in (output / CSV_NAME, output / PICTURE_NAME, bundle, json) if path]
    require_separate(written, files_read(spec))
    try:
        with progress_display() as progress:
            result = loop(spec, output, bundle=bundle, progress=progress)
    except NotCertified as error:
        figures = dict.fromkeys(["rmse", "offset", "input_violation", "output_violation"])
        write_json(json, {"format": 1, **figures, "passed": False, "notes": [str(error)]})
        complain(f"{spec}: {error}")
        finish(False)
    write_json(json, result.as_json())
    show(_report(spec, result, written))
    finish(result.passed)


def _report(spec: Path, result: "LoopResult", written: list[Path]) -> str:
    from ..reports.layout import joined, labelled, table, wrapped

    headline = f"{spec}: {len(result.inputs):,} steps, {'within' if result.passed else 'OUTSIDE'} the limits"
    figures = {
        "RMS tracking error": result.rmse,
        "offset at the end": result.offset,
        "input violation": result.input_violation,
        "output violation": result.output_violation,
    }
    sections = {
        "checked": result.conditions.checked,
        "assumed": result.conditions.assumed,
        "notes": result.findings.notes,
    }
    return joined(
        [headline],
        table([[name, f"{100 * share:.3g}% of the range"] for name, share in figures.items()]),
        labelled((title, sentence) for title, sentences in sections.items() for sentence in sentences),
        wrapped(f"Wrote {', '.join(map(str, written))}."),
    )
