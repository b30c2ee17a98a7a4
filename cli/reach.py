"""`rnncert reach`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from ..certify.excitation import Distribution, Multisine, Noise, Steps, Windows
from ..certify.gate.settings import as_flags
from ..certify.reachability.boxes import reach
from ..certify.scenario import DEFAULT_BETA, DEFAULT_EPSILON
from ..models.errors import InputError
from ..models.graph import Model
from ..models.loading import load
from ..models.options import ReadOptions
from ..reports.documents import reach_document
from ..reports.escaping import printable
from ..reports.reachability import reach_text
from .options import (
    Beta,
    Effort,
    Epsilon,
    Horizon,
    InputRange,
    JsonFile,
    ModelArgument,
    Require,
    SafeOutputs,
    Seed,
    StoredCertificate,
    flag,
    reads_model,
)
from .output import finish, progress_display, require_separate, show, write_json

Kind = Literal["steps", "multisine", "noise", "data"]
SECTIONS = {"epsilon": "The runs", "distribution": "Their random inputs"}


@reads_model
def command(
    model: ModelArgument,
    input_range: InputRange = None,
    safe_outputs: SafeOutputs = None,
    require: Require = "statistical",
    violation: Annotated[
        Path | None,
        flag("FILE", "Where the inputs of an unsafe run go. By default, MODEL-violation.csv here."),
    ] = None,
    certificate: StoredCertificate = None,
    effort: Effort = "quick",
    seed: Seed = 0,
    json: JsonFile = None,
    epsilon: Epsilon = DEFAULT_EPSILON,
    beta: Beta = DEFAULT_BETA,
    horizon: Horizon = None,
    washout: Annotated[int, flag("N", "Leave out the first N outputs of each run.")] = 0,
    rate_limit: Annotated[
        str | None, flag("R[,R...]", "The largest change of an input in one sample.")
    ] = None,
    initial_state: Annotated[
        Path | None, flag("FILE", "Start from this state, not from the model's own.")
    ] = None,
    initial_range: Annotated[
        str | None, flag("all|LO:HI[,...]", "Start anywhere in the invariant box, or in this one.")
    ] = None,
    distribution: Annotated[
        Kind | None, flag(None, "Steps, unless --band, --tones or --data is given.")
    ] = None,
    hold: Annotated[
        str | None, flag("LO:HI", "The samples that a step lasts. By default, every time scale.")
    ] = None,
    band: Annotated[str | None, flag("LO:HI", "A multisine's frequencies, in cycles a sample.")] = None,
    tones: Annotated[int | None, flag("N", "The sines in a multisine.")] = None,
    data: Annotated[Path | None, flag("FILE", "Draw windows of these recorded inputs.")] = None,
    inputs: Annotated[
        str | None, flag("COLS", "The input columns of --data. By default, the model's.")
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Bound the outputs that a model can reach, and check them against safe limits.

    It gives three boxes: what random runs sample, what optimised inputs attain, and what no input can leave.
    """
    inputs_file = violation or Path(f"{model.stem}-violation.csv")
    state_file = inputs_file.parent / f"{inputs_file.stem}-state.csv"
    require_separate([json, inputs_file, state_file], [model, data, initial_state, certificate])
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
            require=require,
            certificate=certificate,
            seed=seed,
            effort=effort,
            progress=progress,
        )
    show(reach_text(result))
    if result.violation is not None:
        result.save_violation(inputs_file, state_file)
        flags = as_flags(
            {"inputs": list(result.input_columns), "initial_state": state_file} | asdict(options)
        )
        replay = shlex.join(["rnncert", "simulate", str(model), str(inputs_file), *flags])
        show(f"\nTo replay the unsafe run:\n  {printable(replay)}")
    write_json(json, reach_document(result, inputs_file, state_file))
    finish(result.passed)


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


def _pair(name: str, text: str | None, number: type) -> tuple | None:
    """LO:HI, or one number for both."""
    if text is None:
        return None
    low, colon, high = text.partition(":")
    try:
        return number(low), number(high if colon else low)
    except ValueError as error:
        example = "5:50" if number is int else "0.002:0.2"
        raise InputError(f"Cannot read {name} {text!r}. Write LO:HI, such as {example}.") from error
