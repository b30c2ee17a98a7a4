"""`rnncert check`."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from ..certify.gate.checking import check
from ..certify.gate.results import CheckResult
from ..certify.gate.settings import Settings
from ..models.errors import InputError
from ..models.files import write_atomically
from ..models.options import ReadOptions
from ..reports.documents import to_json
from ..reports.html import to_html
from ..reports.junit import to_junit
from ..reports.markdown import to_markdown
from ..reports.text import to_text
from .options import InputRange, JsonFile, reads_model
from .output import complain, progress_display, require_separate, show

Level = Literal["proved", "statistical"]


def _flag(metavar: str | None, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text)


# No flag has a default here, so that one that is left out does not override the policy.
@reads_model
def command(
    models: Annotated[
        list[str] | None, Argument(metavar="MODEL...", help="Model files or globs. By default, the policy's.")
    ] = None,
    input_range: InputRange = None,
    require: Annotated[Level | None, _flag(None, "The weakest verdict that passes. Default: proved.")] = None,
    effort: Annotated[
        Literal["quick", "thorough"] | None, _flag(None, "How much work the searches get. Default: quick.")
    ] = None,
    certificate: Annotated[
        str | None, _flag("FILE|DIR/", "Store the evidence here. If it is there already, verify it.")
    ] = None,
    json: JsonFile = None,
    html: Annotated[Path | None, _flag("FILE", "Write a self-contained report.")] = None,
    markdown: Annotated[Path | None, _flag("FILE", "Write a summary for a CI job.")] = None,
    junit: Annotated[Path | None, _flag("FILE", "Write JUnit XML.")] = None,
    data: Annotated[list[Path] | None, _flag("FILE", "Check accuracy on these measurements.")] = None,
    inputs: Annotated[str | None, _flag("COLS", "The input columns of --data.")] = None,
    outputs: Annotated[str | None, _flag("COLS", "The output columns of --data.")] = None,
    washout: Annotated[int | None, _flag("N", "Leave the first N samples out of the error.")] = None,
    min_fit: Annotated[str | None, _flag("PERCENT[,...]", "The least FIT of each output.")] = None,
    min_inside: Annotated[float | None, _flag("PERCENT", "The least share of the data in the range.")] = None,
    min_coverage: Annotated[
        float | None, _flag("PERCENT", "The least share of the range in the data.")
    ] = None,
    max_lambda: Annotated[float | None, _flag("RATE", "The largest λ that passes.")] = None,
    max_gain: Annotated[float | None, _flag("GAIN", "The largest γ that passes.")] = None,
    safe_outputs: Annotated[str | None, _flag("LO:HI[,...]", "Fail if an output can leave these.")] = None,
    require_safety: Annotated[Level | None, _flag(None, "For --safe-outputs. Default: as --require.")] = None,
    epsilon: Annotated[float | None, _flag("E", "For --safe-outputs: as in `rnncert reach`.")] = None,
    beta: Annotated[float | None, _flag("B", "For --safe-outputs: as in `rnncert reach`.")] = None,
    horizon: Annotated[int | None, _flag("K", "For --safe-outputs: as in `rnncert reach`.")] = None,
    nmpc_q: Annotated[str | None, _flag("Q", "Check an NMPC design: as in `rnncert design`.")] = None,
    nmpc_r: Annotated[str | None, _flag("R", "Its input weight.")] = None,
    nmpc_s: Annotated[str | None, _flag("S", "Its terminal weight.")] = None,
    nmpc_m: Annotated[int | None, _flag("M", "The length of its tail.")] = None,
    around: Annotated[
        str | None, _flag("U[,U...]", "Also try a proof near this operating point. It passes no gate.")
    ] = None,
    cross_check: Annotated[
        bool, _flag(None, "Also solve the small-gain inequality with a semidefinite solver.", "--cross-check")
    ] = False,
    solver: Annotated[
        Literal["clarabel", "mosek"] | None, _flag(None, "Cross-check with this solver. Default: clarabel.")
    ] = None,
    seed: Annotated[int | None, _flag("N", "The seed of every random draw. Default: 0.")] = None,
    policy: Annotated[Path | None, _flag("FILE", "The policy. By default, the nearest one.")] = None,
    no_policy: Annotated[bool, _flag(None, "Use no policy.", "--no-policy")] = False,
    jobs: Annotated[int | None, _flag("N", "Check N models at a time. Default: one for each CPU.")] = None,
    scheduler: Annotated[str | None, _flag("ADDRESS", "Check the models on this Dask cluster.")] = None,
    *,
    options: ReadOptions,
) -> None:
    """Prove or refute that models are δISS, and hold them to their other requirements.

    The policy in rnncert.toml or pyproject.toml supplies what the flags leave out, for the models it lists.
    Exit codes: 0 passed; 1 checked and did not pass; 2 could not check.
    """
    settings: dict[str, Any] = {
        name: value for name, value in locals().items() if name in Settings.model_fields
    }
    settings |= {"min_fit": _numbers(min_fit), "cross_check": cross_check or None}
    if policy and no_policy:
        raise InputError("--policy and --no-policy contradict each other. Give one of them.")
    views = [(json, to_json), (markdown, to_markdown), (junit, to_junit), (html, to_html)]
    written = [path for path, _ in views]
    named = [*map(Path, models or ()), *(data or ()), policy, Path(certificate) if certificate else None]
    require_separate(written, named)
    with progress_display() as progress:
        result = check(
            models or None,
            policy=policy or not no_policy,
            jobs=_usable_cpus() if jobs is None else jobs,
            scheduler=scheduler,
            progress=progress,
            **settings,
        )
    if len(result.models) > 1 or any(model.result for model in result.models):
        show(to_text(result))
    for message in dict.fromkeys(filter(None, (model.error for model in result.models))):
        complain(message)
    require_separate(written, _files_read(result))
    for path, view in views:
        if path is not None:
            write_atomically(path, view(result))
    raise Exit(result.exit_code)


def _numbers(text: str | None) -> list[float] | float | None:
    if text is None:
        return None
    try:
        numbers = [float(part.strip().removesuffix("%")) for part in text.split(",")]
    except ValueError as error:
        raise InputError(f"Cannot read --min-fit {text!r}. Give a percentage, such as 80.") from error
    return numbers if len(numbers) > 1 else numbers[0]


def _usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _files_read(result: CheckResult) -> list[Path | None]:
    """Globs and the policy may have named more than the command line did."""
    files = [result.policy and result.policy.path]
    for model in result.models:
        files += [Path(model.name), model.certificate_file and model.certificate_file.path]
        files += [path for path, _ in model.data_files]
    return files
