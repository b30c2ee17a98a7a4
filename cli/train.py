"""`rnncert train`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..certify.door import Export
from ..reports.comparison import require_picture, save_comparison
from ..reports.export import export_text
from ..training.architectures import Cell
from ..training.fitting import Schedule
from ..training.scores import Score
from ..training.splits import TEST_SHARE
from ..training.trainer import Penalty, Training, train
from .main import INTERRUPTED
from .options import JsonFile, Seed
from .output import finish, progress_display, require_separate, show, write_json

ModelOutput = Annotated[Path, Option("-o", "--output", metavar="MODEL.onnx", help="The file to write.")]
MaxRate = Annotated[float | None, Option(metavar="λ", help="Train for a certified rate of at most this.")]
MaxGain = Annotated[float | None, Option(metavar="γ", help="Train for a certified gain of at most this.")]
PlotFile = Annotated[Path | None, Option(metavar="FILE", help="Draw the prediction as .png, .svg or .pdf.")]

SECTIONS = {"cell": "The network", "penalty": "Stability", "validation": "The data", "epochs": "The run"}


def command(
    data: Annotated[list[Path], Argument(metavar="DATA...", help="CSV, xlsx, .mat or .npz files.")],
    inputs: Annotated[str, Option(metavar="COLS", help="The input columns, with commas between.")],
    outputs: Annotated[str, Option(metavar="COLS", help="The output columns.")],
    output: ModelOutput,
    cell: Annotated[Cell, Option(help="The recurrent cell.")] = "gru",
    units: Annotated[str, Option(metavar="N[,N...]", help="The units of each layer.")] = "8",
    lags: Annotated[
        int | None,
        Option(metavar="N", help="The lags of an nnarx, or the states of a lure layer. Default: 4."),
    ] = None,
    head_units: Annotated[int, Option(metavar="N", help="Put a tanh layer before the outputs.")] = 0,
    feedthrough: Annotated[bool, Option("--feedthrough", help="Let u_k act on y_k.")] = False,
    physics: Annotated[
        Path | None, Option(metavar="FILE.toml", help="The plant's units, bounds and known relations.")
    ] = None,
    penalty: Annotated[Penalty, Option(help="The stability condition to train under.")] = "small-gain",
    max_rate: MaxRate = None,
    max_gain: MaxGain = None,
    input_range: Annotated[
        str | None,
        Option(metavar="LO:HI[,LO:HI...]", help="The inputs to certify. By default, those of the data."),
    ] = None,
    validation: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Data that chooses when to stop.")
    ] = None,
    test: Annotated[list[Path] | None, Option(metavar="FILE", help="Data for the final score alone.")] = None,
    test_share: Annotated[
        float, Option(metavar="SHARE", help="Without test data, hold back this end of each experiment.")
    ] = TEST_SHARE,
    washout: Annotated[
        int | None, Option(metavar="N", help="Samples at the start of an experiment that only set the state.")
    ] = None,
    window: Annotated[int | None, Option(metavar="N", help="The length of a training window.")] = None,
    epochs: Annotated[int, Option(metavar="N", help="The most epochs.")] = Schedule.epochs,
    resume: Annotated[Path | None, Option(metavar="FILE", help="Go on from this checkpoint.")] = None,
    seed: Seed = 0,
    plot: PlotFile = None,
    json: JsonFile = None,
) -> None:
    """Fit a model to measured data, prove it δISS, and write it with its certificate.

    A model that is not proved is not written: the exit code is 1, and a checkpoint is kept.
    Ctrl-C stops early and keeps the best model so far.
    """
    require_picture(plot)
    require_separate([output, plot, json], [*data, *(validation or ()), *(test or ()), resume, physics])
    with progress_display() as progress:
        done = train(
            data,
            inputs,
            outputs,
            path=output,
            cell=cell,
            units=units,
            lags=lags,
            head_units=head_units,
            feedthrough=feedthrough,
            physics=physics,
            penalty=penalty,
            max_rate=max_rate,
            max_gain=max_gain,
            input_range=input_range,
            validation=validation or None,
            test=test or None,
            test_share=test_share,
            washout=washout,
            window=window,
            epochs=epochs,
            resume=resume,
            seed=seed,
            progress=progress,
        )
    show(_text(str(output), done))
    write_json(json, _document(done))
    if plot:
        shown, part = (done.test, "test") if done.test else (done.training, "training")
        measured, predicted = max(zip(shown.measured, shown.predicted, strict=True), key=lambda p: len(p[0]))
        curves = {f"measured ({part} data)": measured, "predicted, in free run": predicted}
        save_comparison(plot, done.model.output_names, curves)
    if done.interrupted:
        raise typer.Exit(INTERRUPTED)
    finish(done.passed)


def _scores(done: Training) -> dict[str, Score | None]:
    return {"training": done.training, "validation": done.validation, "test": done.test}


def _text(name: str, done: Training) -> str:
    ending = "Interrupted after" if done.interrupted else "Trained for"
    shape = done.architecture or f"Layers: {', '.join(done.model.layers)}"
    lines = [
        export_text(name, done.export),
        "",
        f"{shape}. {ending} {len(done.history)} epoch(s); kept epoch {done.best_epoch + 1}.",
    ]
    if done.starts > 1:
        lines.append(f"The data leave much open, so this is the most typical of {done.starts} starts.")
    for part, score in _scores(done).items():
        for output in score.outputs if score else ():
            rmse = "diverges" if output.rmse is None else f"RMSE {output.rmse:<10.4g}"
            fit = "" if output.fit is None else f"FIT {output.fit:5.1f}%"
            lines.append(f"  {part:<11}{rmse} {fit:<11} {output.name}")
    if done.test is None:
        lines.append("  There was no test data, so accuracy on unseen data was not checked.")
    lines += [f"  {relation}" for relation in done.relations]
    if done.checkpoint:
        lines.append(f"To go on training, add: --resume {done.checkpoint}")
    return "\n".join(lines)


def _document(done: Training) -> dict[str, object]:
    return {
        **export_document(done.export, done.interrupted),
        "architecture": done.architecture,
        "relations": done.relations,
        "epochs": len(done.history),
        "starts": done.starts,
        "checkpoint": done.checkpoint and str(done.checkpoint),
        **{part: score and score.outputs for part, score in _scores(done).items()},
    }


def export_document(done: Export, interrupted: bool) -> dict[str, object]:
    constants = done.result.constants
    return {
        "format": 1,
        "passed": done.passed,
        "interrupted": interrupted,
        "verdict": done.result.verdict,
        "input_range": done.result.input_range,
        "mu": constants and constants.mu,
        "lambda": constants and constants.rate,
        "gain": constants and constants.gain,
        "files": [str(file) for file in done.files],
    }
