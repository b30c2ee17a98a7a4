"""`rnncert reach`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from ..certify.excitation import Distribution, Multisine, Noise, Steps, Windows
from ..certify.reachability import reach
from ..certify.scenario import DEFAULT_BETA, DEFAULT_EPSILON
from ..models.errors import InputError
from ..models.graph import Model
from ..models.loading import load
from ..models.options import ReadOptions
from ..reports.reachability import SavedViolation, reach_document, reach_text
from .options import Effort, InputRange, JsonFile, ModelArgument, Require, Seed, reads_model
from .output import finish, progress_display, require_separate, show, write_json

Kind = Literal["steps", "multisine", "noise", "data"]


@reads_model
def command(
    model: ModelArgument,
    input_range: InputRange = None,
    safe_outputs: Annotated[
        str | None,
        Option(metavar="LO:HI[,LO:HI...]", help="Fail if an output can leave these. Ends may be inf."),
    ] = None,
    epsilon: Annotated[
        float, Option(metavar="E", help="The share of random runs that may leave the sampled box.")
    ] = DEFAULT_EPSILON,
    beta: Annotated[float, Option(metavar="B", help="The chance that this share is larger.")] = DEFAULT_BETA,
    horizon: Annotated[
        int | None, Option(metavar="K", help="The samples in a run. By default, enough for steps to settle.")
    ] = None,
    washout: Annotated[int, Option(metavar="N", help="Leave out the first N outputs of each run.")] = 0,
    distribution: Annotated[
        Kind | None, Option(help="The random inputs. Steps, unless --band, --tones or --data is given.")
    ] = None,
    hold: Annotated[
        str | None,
        Option(metavar="LO:HI", help="The samples that a step lasts. By default, every time scale."),
    ] = None,
    band: Annotated[
        str | None, Option(metavar="LO:HI", help="A multisine's frequencies, in cycles a sample.")
    ] = None,
    tones: Annotated[int | None, Option(metavar="N", help="The sines in a multisine.")] = None,
    data: Annotated[
        Path | None, Option(metavar="FILE", help="Draw windows of these recorded inputs.")
    ] = None,
    inputs: Annotated[
        str | None,
        Option(metavar="COLS", help="The input columns of --data. By default, those the model names."),
    ] = None,
    rate_limit: Annotated[
        str | None, Option(metavar="R[,R...]", help="The largest change of an input in one sample.")
    ] = None,
    initial_state: Annotated[
        Path | None, Option(metavar="FILE", help="Start from this state, not from the model's own.")
    ] = None,
    initial_range: Annotated[
        str | None,
        Option(metavar="all|LO:HI[,...]", help="Start anywhere in the invariant box, or in this one."),
    ] = None,
    violation: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Where the inputs of an unsafe run go. By default, MODEL-violation.csv here."
        ),
    ] = None,
    require: Require = "statistical",
    effort: Effort = "quick",
    seed: Seed = 0,
    json: JsonFile = None,
    *,
    options: ReadOptions,
) -> None:
    """Bound the outputs that a model can reach, and check them against safe limits."""
    saved = SavedViolation.beside(violation or Path(f"{model.stem}-violation.csv"))
    require_separate([json, *saved], [model, data, initial_state])
    loaded = load(model, options)
    with progress_display() as progress:
        result = reach(
            loaded,
            input_range,
            safe_outputs=safe_outputs,
            epsilon=epsilon,
            beta=beta,
            horizon=horizon,
            washout=washout,
            distribution=_distribution(loaded, distribution, hold, band, tones, data, inputs),
            rate_limit=rate_limit,
            initial_state=initial_state,
            initial_range=initial_range,
            seed=seed,
            effort=effort,
            progress=progress,
        )
    if result.violation is not None:
        result.save_violation(saved.inputs, saved.initial_state)
    write_json(json, reach_document(result, require, saved))
    show(reach_text(result, require, saved, options))
    finish(result.passes(require))


def _distribution(
    model: Model,
    kind: Kind | None,
    hold: str | None,
    band: str | None,
    tones: int | None,
    data: Path | None,
    columns: str | None,
) -> Distribution:
    flags = {"steps": (hold,), "multisine": (band, tones), "data": (data, columns), "noise": ()}
    kinds = [name for name, values in flags.items() if name == kind or any(v is not None for v in values)]
    if len(kinds) > 1:
        raise InputError(f"The flags ask for both {kinds[0]} and {kinds[1]}. Run once for each distribution.")
    match kinds:
        case ["noise"]:
            return Noise()
        case ["multisine"]:
            default = Multisine()
            return Multisine(
                _pair("--band", band, float) or default.band, default.tones if tones is None else tones
            )
        case ["data"]:
            if data is None:
                raise InputError("Windows of data need a file. Give --data FILE.")
            from ..models.data import read_signals

            dataset = read_signals(data, columns or model.input_names, allow_constant=True)
            return Windows(tuple(experiment.inputs for experiment in dataset.experiments))
        case _:
            return Steps(_pair("--hold", hold, int))


def _pair(flag: str, text: str | None, number: type) -> tuple | None:
    """LO:HI, or one number for both."""
    if text is None:
        return None
    low, colon, high = text.partition(":")
    try:
        return number(low), number(high if colon else low)
    except ValueError as error:
        example = "5:50" if number is int else "0.002:0.2"
        raise InputError(f"Cannot read {flag} {text!r}. Write LO:HI, such as {example}.") from error
