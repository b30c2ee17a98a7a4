"""`rnncert repair`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from ..certify.gate.figures import at_most
from ..certify.saturation import saturation_notes
from ..models.options import ReadOptions
from ..reports.comparison import require_picture, save_comparison
from ..reports.export import export_text
from ..training.twin import EPOCHS, MAX_DEVIATION, Repair, repair
from .main import INTERRUPTED
from .options import InputRange, JsonFile, ModelArgument, Seed, reads_model
from .output import finish, progress_display, require_separate, show, write_json
from .train import MaxGain, MaxRate, ModelOutput, PlotFile, export_document


@reads_model
def command(
    model: ModelArgument,
    output: ModelOutput,
    input_range: InputRange = None,
    data: Annotated[list[Path] | None, Option(metavar="FILE", help="Measurements to train on too.")] = None,
    inputs: Annotated[str | None, Option(metavar="COLS", help="The input columns of the data.")] = None,
    outputs: Annotated[
        str | None, Option(metavar="COLS", help="Its output columns. Without them, the model's responses.")
    ] = None,
    cell: Annotated[
        Literal["same", "gru", "lstm", "rnn", "nnarx", "lure"] | None,
        Option(help="The twin's cell; `same` only fine-tunes. By default, several are tried."),
    ] = None,
    units: Annotated[str | None, Option(metavar="N[,N...]", help="The units of each layer.")] = None,
    lags: Annotated[
        int | None, Option(metavar="N", help="The lags of an nnarx, or the states of a lure layer.")
    ] = None,
    max_deviation: Annotated[
        float, Option(metavar="SHARE", help="The most RMS deviation, over the output's standard deviation.")
    ] = MAX_DEVIATION,
    max_rate: MaxRate = None,
    max_gain: MaxGain = None,
    epochs: Annotated[int, Option(metavar="N", help="The most epochs for each network tried.")] = EPOCHS,
    seed: Seed = 0,
    plot: PlotFile = None,
    json: JsonFile = None,
    *,
    options: ReadOptions,
) -> None:
    """Train the closest twin of a model that is proved δISS, and write it with its certificate.

    A twin that is not proved, or not close, is not written, and the exit code is 1.
    """
    require_picture(plot)
    require_separate([output, plot, json], [model, *(data or ())])
    with progress_display() as progress:
        done = repair(
            model,
            input_range,
            path=output,
            data=data or None,
            inputs=inputs,
            outputs=outputs,
            cell=cell,
            units=units,
            lags=lags,
            max_deviation=max_deviation,
            max_rate=max_rate,
            max_gain=max_gain,
            epochs=epochs,
            options=options,
            seed=seed,
            progress=progress,
        )
    if done.passed or done.result.verdict != "proved":
        outcome = export_text(str(output), done.export)
    else:
        outcome = f"NOT REPAIRED: {model}\nNothing was written: {done.export.refusal}."
        if done.original.witness is None and done.deviation.relative > max_deviation:
            outcome += "\nTry a larger twin, such as --cell lure --units 48 --lags 24, or more --epochs."
    show("\n\n".join([outcome, _original(str(model), done), _twin(done)]))
    write_json(json, _document(done))
    if plot:
        curves = dict(
            zip(["original", "twin, on the worst fresh input"], done.deviation.example, strict=True)
        )
        save_comparison(plot, done.model.output_names, curves)
    if done.interrupted:
        raise typer.Exit(INTERRUPTED)
    finish(done.passed)


def _original(name: str, done: Repair) -> str:
    if (witness := done.original.witness) is None:
        notes = saturation_notes(done.original.model, done.original.input_range)
        return "\n".join([f"The original, {name}, is {done.original.verdict}.", *notes])
    return (
        f"The original, {name}, is not δISS. {witness.description}\n"
        "That behaviour cannot be δISS: a proved model forgets its past, so no twin can reproduce it. "
        "If the plant behaves so, like a relay or an oscillator, narrow --input-range or keep the original."
    )


def _twin(done: Repair) -> str:
    found = done.deviation
    lines = [
        f"The twin: {done.method}." + " The search was interrupted." * done.interrupted,
        *(
            f"  tried: {method}, " + (f"{error:.2%} off" if holds else "condition not met")
            for method, error, holds in done.attempts
        ),
        f"Deviation: {found.relative:.2%} of the output's standard deviation (RMS, worst output),\n"
        f"on {found.samples:,} fresh input sequences of {found.horizon} samples.",
        *(
            f"  RMS {rms:<10.4g} bound {at_most(largest):<10} {name}"
            for name, rms, largest in zip(done.model.output_names, found.rms, found.largest, strict=True)
        ),
        f"With confidence 1 − {found.beta:g}, up to {found.epsilon:.0%} of such sequences exceed the bound.",
        f"They are {found.distribution}.",
    ]
    if done.measured:
        before, after = done.measured
        lines.append(f"RMSE on held-back measurements: {before.rmse:.4g} before, {after.rmse:.4g} after.")
    else:
        lines.append("Accuracy on measured data was not checked.")
    return "\n".join(lines)


def _document(done: Repair) -> dict[str, object]:
    found = done.deviation
    keys = "relative", "rms", "largest", "spread", "samples", "horizon", "epsilon", "beta", "distribution"
    return {
        **export_document(done.export, done.interrupted),
        "original_verdict": done.original.verdict,
        "method": done.method,
        "attempts": [attempt._asdict() for attempt in done.attempts],
        "deviation": {key: getattr(found, key) for key in keys},
        "measured": done.measured
        and {"original": done.measured[0].outputs, "twin": done.measured[1].outputs},
    }
