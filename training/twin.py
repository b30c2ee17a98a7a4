"""Repair: the closest proved model to a given one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from ..certify.accuracy import read_measurements
from ..certify.door import Export, export
from ..certify.results import ModelResult
from ..certify.verdict import input_box
from ..models.box import Array, Box, RangeLike
from ..models.data import ColumnNames, Dataset, DataSource
from ..models.errors import InputError
from ..models.graph import Model
from ..models.loading import ModelSource, load
from ..models.options import ReadOptions
from ..models.progress import Progress, silent
from ..models.weights import weight_vector
from .architectures import MAX_UNITS, Architecture, Cell, Units, chosen_lags, output_box, untrained
from .delivery import Delivered, deliver, require_destination
from .fitting import Fit, Schedule, fit
from .imitation import Deviation, Exam, Lessons, horizon_for, lessons_from
from .scores import Score, score
from .small_gain_condition import SmallGainCondition, require_limits

MAX_DEVIATION = 0.1
CLOSE_ENOUGH = 0.015
"""A twin within this share of the output's standard deviation ends the search."""
EPOCHS = 24
_MOST_TUNED_WEIGHTS = 700


class Attempt(NamedTuple):
    """`error` is that on the validation sequences, as a share of the output's standard deviation."""

    method: str
    error: float
    holds: bool


@dataclass(frozen=True, eq=False)
class Repair(Delivered):
    """The outcome of `repair`. Files were written only if it `passed`."""

    original: ModelResult
    method: str
    deviation: Deviation
    attempts: tuple[Attempt, ...] = ()
    measured: tuple[Score, Score] | None = None
    """The original and the twin on the end of the user's measurements, which chose nothing."""
    interrupted: bool = False


def repair(
    source: ModelSource,
    input_range: RangeLike | None = None,
    *,
    path: str | os.PathLike[str] | None = None,
    data: DataSource | None = None,
    inputs: ColumnNames | None = None,
    outputs: ColumnNames | None = None,
    cell: Cell | Literal["same"] | None = None,
    units: Units | None = None,
    lags: int | None = None,
    max_deviation: float = MAX_DEVIATION,
    max_rate: float | None = None,
    max_gain: float | None = None,
    epochs: int = EPOCHS,
    options: ReadOptions | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Repair:
    """Train a proved twin with the same inputs, outputs and timing, and write it to `path`.

    Without `cell`, the model is fine-tuned and then distilled into other networks until one is close.
    Nothing is written if the twin's RMS deviation exceeds `max_deviation` times the output's spread.
    """
    path = require_destination(path)
    require_limits(max_rate, max_gain)
    if not max_deviation > 0:
        raise InputError(f"No twin deviates by at most {max_deviation:g}. Give a share such as 0.03.")
    schedule = Schedule(epochs=epochs, strength=(0.05, 5e-4), random_epochs=0, good_enough=0.002)
    model = load(source, options)
    model.require_output()
    if path is not None and model.info.path and Path(model.info.path).resolve() == path.resolve():
        raise InputError(f"The twin would replace its original, {path}. Choose another path.")
    box = input_box(model, input_range)
    shapes = _shapes(model, cell, units, lags)
    dataset = _read(data, model, inputs, outputs)
    limits = {"max_rate": max_rate, "max_gain": max_gain, "progress": progress}

    keeps = shapes[0] is None or (cell is None and units is None)
    unchanged = export(model, box, to="onnx", path=path if keeps else None, **limits)
    horizon = horizon_for(unchanged.result)
    exam = Exam(model, box, horizon, np.random.default_rng([seed, 1]))
    if keeps and unchanged.passed:
        return Repair(unchanged, unchanged.result, "unchanged", exam.deviation_of(unchanged.result.model))
    lessons = lessons_from(model, box, horizon, dataset, np.random.default_rng([seed, 0]))
    schedule = replace(schedule, window=horizon, most_samples=16_000)
    tried: list[_Tried] = []
    for method, start in _starts(model, shapes, box, lessons, seed):
        try:
            condition = SmallGainCondition(start, box, max_rate=max_rate, max_gain=max_gain)
        except InputError:
            if len(shapes) == 1:
                raise
            continue
        found = fit(
            start,
            lessons.training,
            lessons.validation,
            condition=condition,
            schedule=schedule,
            seed=seed,
            progress=lambda task, share, method=method: progress(f"{method}: {task}", share),
        )
        tried.append(_Tried(Attempt(method, found.epoch.validation, found.epoch.holds), found, condition))
        if found.interrupted or (
            found.epoch.holds and found.epoch.validation <= min(CLOSE_ENOUGH, max_deviation / 2)
        ):
            break
    attempt, best, condition = min(tried, key=lambda one: (not one.attempt.holds, one.attempt.error))
    close = exam.deviation_of(best.model).relative <= max_deviation
    done = deliver(best, condition, box, path if close else None, max_rate, max_gain, progress)
    deviation = exam.deviation_of(done.result.model)
    if not close:
        reason = f"the twin deviates by {deviation.relative:.1%}, and --max-deviation is {max_deviation:.1%}"
        done = Export(done.result, done.refusal or reason)
    measured = (score(model, lessons.test), score(done.result.model, lessons.test)) if lessons.test else None
    attempts = tuple(one.attempt for one in tried)
    return Repair(
        done, unchanged.result, attempt.method, deviation, attempts, measured, tried[-1].fit.interrupted
    )


class _Tried(NamedTuple):
    attempt: Attempt
    fit: Fit
    condition: SmallGainCondition


def _read(
    data: DataSource | None, model: Model, inputs: ColumnNames | None, outputs: ColumnNames | None
) -> Dataset | None:
    if data is None and (inputs or outputs):
        raise InputError("--inputs and --outputs name the columns of a data file. Give it with --data.")
    return None if data is None else read_measurements(data, model, inputs, outputs)


def _shapes(
    model: Model, cell: Cell | Literal["same"] | None, units: Units | None, lags: int | None
) -> list[Architecture | None]:
    """What to try, those most like the original first. None stands for the original's own graph."""
    lags = chosen_lags(cell, lags)
    if cell == "same":
        if units is not None:
            raise InputError("--cell same keeps the model's own size. Leave out --units.")
        if model.state_size > MAX_UNITS or not len(weight_vector(model)):
            raise InputError(
                f"Only a model with trainable weights and at most {MAX_UNITS} states can be fine-tuned. "
                "Leave out --cell, to distil it into another network."
            )
        return [None]
    if cell is not None or units is not None:
        units = 8 if units is None else units
        return [Architecture.of(cell or "gru", units, lags=lags, feedthrough=model.feedthrough)]
    small = 0 < len(weight_vector(model)) <= _MOST_TUNED_WEIGHTS
    fresh = [Architecture("gru", (8,)), Architecture("lure", (16,), 8), Architecture("lure", (28,), 14)]
    return [None] * small + [replace(shape, feedthrough=model.feedthrough) for shape in fresh]


def _starts(
    model: Model, shapes: list[Architecture | None], box: Box, lessons: Lessons, seed: int
) -> Iterator[tuple[str, Model]]:
    outputs: list[Array] = [record.outputs for record in lessons.training]
    for shape in shapes:
        if shape is None:
            yield "fine-tuned", model
        else:
            twin = untrained(shape, box, output_box(outputs), seed)
            yield f"distilled into a {shape}", replace(twin, info=replace(model.info, part=None))
