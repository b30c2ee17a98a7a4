"""`rnncert check`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Exit

from ..certify.gate.checking import check
from ..certify.gate.results import CheckResult
from ..certify.gate.settings import Settings
from ..certify.scenario import DEFAULT_BETA, DEFAULT_EPSILON
from ..models.cores import usable_cores
from ..models.errors import InputError
from ..models.files import write_atomically
from ..models.options import ReadOptions
from ..reports.documents import check_document
from ..reports.html import to_html
from ..reports.junit import to_junit
from ..reports.markdown import to_markdown
from ..reports.text import check_text
from .options import (
    WEIGHT_FORMS,
    Beta,
    Effort,
    Epsilon,
    Horizon,
    InputRange,
    JsonFile,
    Level,
    Require,
    SafeOutputs,
    Seed,
    flag,
    reads_model,
)
from .output import complain, progress_display, require_separate, show, write_json

SECTIONS = {
    "json": "Reports",
    "data": "Accuracy",
    "max_lambda": "Limits on the constants",
    "safe_outputs": "Safe outputs, as in `rnncert reach`",
    "nmpc_q": "An NMPC design, as in `rnncert design`",
    "around": "Further evidence",
    "policy": "Many models",
}


@reads_model
def command(
    context: Context,
    models: Annotated[
        list[str] | None, Argument(metavar="MODEL...", help="Model files or globs. By default, the policy's.")
    ] = None,
    input_range: InputRange = None,
    require: Require = "proved",
    effort: Effort = "quick",
    certificate: Annotated[
        str | None, flag("FILE|DIR/", "Store the evidence here. If it is there already, verify it.")
    ] = None,
    seed: Seed = 0,
    json: JsonFile = None,
    html: Annotated[Path | None, flag("FILE", "Write a self-contained report.")] = None,
    markdown: Annotated[Path | None, flag("FILE", "Write a summary for a CI job.")] = None,
    junit: Annotated[Path | None, flag("FILE", "Write JUnit XML.")] = None,
    data: Annotated[list[Path] | None, flag("FILE", "Check accuracy on these measurements.")] = None,
    inputs: Annotated[str | None, flag("COLS", "The input columns of --data.")] = None,
    outputs: Annotated[str | None, flag("COLS", "The output columns of --data.")] = None,
    washout: Annotated[int | None, flag("N", "Leave the first N samples out of the error.")] = None,
    min_fit: Annotated[
        str | None, flag("PERCENT[,...]", "The least FIT of each output. 100 is perfect.")
    ] = None,
    min_inside: Annotated[float | None, flag("PERCENT", "The least share of the data in the range.")] = None,
    min_coverage: Annotated[
        float | None, flag("PERCENT", "The least share of the range in the data.")
    ] = None,
    max_lambda: Annotated[float | None, flag("RATE", "The largest decay rate λ that passes.")] = None,
    max_gain: Annotated[float | None, flag("GAIN", "The largest gain γ, from inputs to states.")] = None,
    safe_outputs: SafeOutputs = None,
    require_safety: Annotated[
        Level | None, flag(None, "What passes as safe. By default, as --require.")
    ] = None,
    epsilon: Epsilon = DEFAULT_EPSILON,
    beta: Beta = DEFAULT_BETA,
    horizon: Horizon = None,
    nmpc_q: Annotated[str | None, flag("Q", f"The state weight: {WEIGHT_FORMS}.")] = None,
    nmpc_r: Annotated[str | None, flag("R", "The input weight.")] = None,
    nmpc_s: Annotated[str | None, flag("S", "The terminal weight.")] = None,
    nmpc_m: Annotated[int | None, flag("M", "The steps simulated in the terminal cost.")] = None,
    around: Annotated[
        str | None, flag("U[,U...]", "Also try a proof near this operating point. It passes no gate.")
    ] = None,
    cross_check: Annotated[
        bool, flag(None, "Also solve the small-gain inequality with a semidefinite solver.", "--cross-check")
    ] = False,
    solver: Annotated[
        Literal["clarabel", "mosek"] | None, flag(None, "Cross-check with this solver. By default, clarabel.")
    ] = None,
    policy: Annotated[Path | None, flag("FILE", "The policy. By default, the nearest one.")] = None,
    no_policy: Annotated[bool, flag(None, "Use no policy.", "--no-policy")] = False,
    jobs: Annotated[int | None, flag("N", "Check N models at a time. By default, one for each CPU.")] = None,
    scheduler: Annotated[str | None, flag("ADDRESS", "Check the models on this Dask cluster.")] = None,
    *,
    options: ReadOptions,
) -> None:
    """Prove or refute that models are δISS, and hold them to their other requirements.

    A δISS model forgets its initial state, and close inputs give it close trajectories. The policy in
    rnncert.toml or pyproject.toml supplies what the flags leave out, for the models it lists.

    Exit codes: 0 passed; 1 checked and did not pass; 2 could not check.
    """
    # A flag that was left out must not override the policy with its default.
    settings: dict[str, Any] = {
        name: value
        for name, value in locals().items()
        if name in Settings.model_fields and _given(context, name)
    }
    settings |= {"min_fit": _numbers(min_fit), "options": options}
    if policy and no_policy:
        raise InputError("--policy and --no-policy contradict each other. Give one of them.")
    views = [(markdown, to_markdown), (junit, to_junit), (html, to_html)]
    written = [json, markdown, junit, html]
    named = [*map(Path, models or ()), *(data or ()), policy, Path(certificate) if certificate else None]
    require_separate(written, named)
    with progress_display() as progress:
        result = check(
            models or None,
            policy=policy or not no_policy,
            jobs=usable_cores() if jobs is None else jobs,
            scheduler=scheduler,
            progress=progress,
            **settings,
        )
    if len(result.models) > 1 or any(model.result for model in result.models):
        show(check_text(result))
    for message in dict.fromkeys(filter(None, (model.error for model in result.models))):
        complain(message)
    require_separate(written, _files_read(result))
    if json is not None:
        write_json(json, check_document(result))
    for path, view in views:
        if path is not None:
            write_atomically(path, view(result))
    raise Exit(result.exit_code)


def _given(context: Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _numbers(text: str | None) -> list[float] | float | None:
    if text is None:
        return None
    try:
        numbers = [float(part.strip().removesuffix("%")) for part in text.split(",")]
    except ValueError as error:
        raise InputError(f"Cannot read --min-fit {text!r}. Give a percentage, such as 80.") from error
    return numbers if len(numbers) > 1 else numbers[0]


def _files_read(result: CheckResult) -> list[Path | None]:
    """Globs and the policy may have named more than the command line did."""
    files = [result.policy and result.policy.path]
    for model in result.models:
        files += [Path(model.name), model.certificate_file and model.certificate_file.path]
        files += [path for path, _ in model.data_files]
    return files
