"""From measured data to a proved model."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np

from ..certify.accuracy import data_range
from ..models.box import Box, RangeLike, parse_range
from ..models.data import ColumnNames, Dataset, DataSource, common_sample_time, read_signals
from ..models.errors import InputError
from ..models.graph import Model
from ..models.loading import ModelSource, load
from ..models.progress import Progress, silent
from ..models.weights import weight_vector
from . import checkpoints
from .architectures import Architecture, Cell, Units, chosen_lags, output_box, untrained
from .conditions import Condition
from .delivery import Delivered, deliver, require_destination
from .fitting import Epoch, Schedule
from .nu_condition import NuCondition
from .physics.knowledge import Physics, PhysicsSource
from .physics.relations import RelationTest
from .scores import Score, score
from .small_gain_condition import SmallGainCondition
from .splits import TEST_SHARE, split
from .starts import Course

Penalty: TypeAlias = Literal["small-gain", "nu", "none"]

_SEED_STRIDE = 2**20
"""Between the seeds of the starts of one run, so that runs with nearby seeds share none."""


@dataclass(frozen=True, eq=False)
class Training(Delivered):
    """The outcome of `train`. Files were written only if it `passed`."""

    architecture: Architecture | None
    """None if training began with a given model, or with physics."""
    training: Score
    validation: Score
    """As it was when it chose the epoch."""
    test: Score | None
    history: tuple[Epoch, ...]
    best_epoch: int
    interrupted: bool = False
    checkpoint: Path | None = None
    relations: tuple[RelationTest, ...] = ()
    starts: int = 1
    """How many networks were trained. `history` is that of the one that was kept."""


def train(
    data: DataSource,
    inputs: ColumnNames,
    outputs: ColumnNames,
    *,
    path: str | os.PathLike[str] | None = None,
    start: ModelSource | None = None,
    physics: PhysicsSource | None = None,
    cell: Cell = "gru",
    units: Units = 8,
    lags: int | None = None,
    head_units: int = 0,
    feedthrough: bool = False,
    penalty: Penalty = "small-gain",
    max_rate: float | None = None,
    max_gain: float | None = None,
    input_range: RangeLike | None = None,
    validation: DataSource | None = None,
    test: DataSource | None = None,
    test_share: float = TEST_SHARE,
    washout: int | None = None,
    window: int | None = None,
    epochs: int = Schedule.epochs,
    resume: str | os.PathLike[str] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Training:
    """Fit a network to data and, if it is proved δISS over the input range, write it to `path`.

    The range defaults to that of the data's inputs. A run that is not proved, or is interrupted, leaves a
    checkpoint beside `path` to `resume` from. `start` is a model of any graph, in the data's units, to train
    in place of a new network. `physics` states what is known of the plant: see docs/physics.md.
    docs/training.md describes every other option.
    """
    path = require_destination(path)
    lags = chosen_lags(cell, lags)
    architecture = Architecture.of(cell, units, lags=lags, head_units=head_units, feedthrough=feedthrough)
    schedule = Schedule(epochs=epochs, window=window)
    dataset = _read(data, inputs, outputs, validation, test)
    parts = split(dataset, washout, test_share)
    box = _input_range(dataset, input_range)
    known, output_range = None, output_box([record.outputs for record in parts.training])
    if physics is not None:
        if start is not None or penalty == "nu":
            raise InputError("Physics builds its own model, under small-gain. Leave out start and --penalty.")
        known = Physics(physics, dataset, box, output_range, architecture, seed)

    def draw(number: int) -> Model:
        own = seed + number * _SEED_STRIDE
        model = known.untrained(own) if known else untrained(architecture, box, output_range, own)
        return _named(model, dataset)

    model = draw(0) if start is None else _named(_given(start, dataset, penalty), dataset)
    condition = _condition(penalty, model, box, max_rate, max_gain)
    schedule = schedule.for_samples(sum(len(record.scored) for record in parts.training))
    course, starts = Course(parts, condition, known.terms() if known else [], schedule, seed), 1
    if resume is not None:
        own = 0 if condition is None else len(condition.start)
        model, variables, done = checkpoints.resume_from(Path(resume), model, penalty, own)
        # A run that had used up its epochs goes through the second half of the schedule again.
        chosen, final = course.follow(model, progress, variables, done if done < epochs else epochs // 2)
    elif start is not None:
        chosen, final = course.follow(model, progress)
    else:
        (chosen, final), starts = course.follow_several(draw, progress)
    checkpoint = None if path is None else path.with_name(path.name + checkpoints.SUFFIX)
    if checkpoint:
        # First, so that nothing is lost if the check is interrupted or fails.
        checkpoints.save_checkpoint(checkpoint, final, penalty)
    export = deliver(final, condition, box, path, max_rate, max_gain, progress)
    if checkpoint and export.passed and not final.interrupted:
        checkpoint.unlink()
        checkpoint = None
    return Training(
        export,
        architecture if start is None and known is None else None,
        score(export.result.model, parts.whole or parts.training),
        score(chosen.model, parts.validation),
        score(export.result.model, parts.test) if parts.test else None,
        chosen.history,
        chosen.epoch.number,
        final.interrupted,
        checkpoint,
        known.test(export.result.model) if known else (),
        starts,
    )


def _read(
    data: DataSource,
    inputs: ColumnNames,
    outputs: ColumnNames,
    validation: DataSource | None,
    test: DataSource | None,
) -> Dataset:
    dataset = read_signals(data, inputs, outputs)
    if not dataset.output_names:
        raise InputError("No output was named. Give the output columns, such as --outputs y1,y2.")
    for role, source in (("validation", validation), ("test", test)):
        if source is None:
            continue
        extra = read_signals(source, inputs, outputs, allow_constant=True)
        if _widths(extra) != _widths(dataset):
            raise InputError(f"The {role} data has other signals than the training data. Give the same ones.")
        marked = [replace(e, split=role, name=e.name or f"the {role} data") for e in extra.experiments]
        dataset = replace(dataset, experiments=(*dataset.experiments, *marked))
    named = [replace(e, name=e.name or "the training data") for e in dataset.experiments]
    return replace(dataset, sample_time=common_sample_time(named))


def _widths(dataset: Dataset) -> tuple[int, int]:
    return len(dataset.input_names), len(dataset.output_names)


def _input_range(dataset: Dataset, given: RangeLike | None) -> Box:
    if given is None:
        return data_range(dataset)
    box = parse_range(given, len(dataset.input_names))
    inputs = np.concatenate([experiment.inputs for experiment in dataset.experiments])
    for name, values, (low, high) in zip(dataset.input_names, inputs.T, box.pairs(), strict=True):
        if values.max() < low or high < values.min():
            raise InputError(
                f'The range {low:g}:{high:g} holds none of the input "{name}", which spans '
                f"{values.min():g}:{values.max():g}. Give --input-range in the data's units."
            )
    return box


def _named(model: Model, dataset: Dataset) -> Model:
    return model.with_info(
        input_names=dataset.input_names, output_names=dataset.output_names, sample_time=dataset.sample_time
    )


def _given(start: ModelSource, dataset: Dataset, penalty: Penalty) -> Model:
    model, sizes = load(start), _widths(dataset)
    if (model.input_size, model.output_size) != sizes:
        raise InputError(
            f"The model has {model.input_size} input(s) and {model.output_size} output(s), but the data has "
            f"{sizes[0]} and {sizes[1]}. Name one column for each."
        )
    if not len(weight_vector(model)):
        raise InputError("The model has no trainable weights. Build its layers with trainable=True.")
    if penalty == "nu":
        raise InputError("The ν penalty serves only new networks. Train a given one under small-gain.")
    return model


def _condition(
    penalty: Penalty, model: Model, box: Box, max_rate: float | None, max_gain: float | None
) -> Condition | None:
    if penalty not in get_args(Penalty):
        raise InputError(f"There is no penalty {penalty!r}. Choose one of {', '.join(get_args(Penalty))}.")
    if penalty == "small-gain":
        return SmallGainCondition(model, box, max_rate=max_rate, max_gain=max_gain)
    if max_rate is not None or max_gain is not None:
        raise InputError(
            "Only the small-gain penalty trains for --max-rate or --max-gain. Leave out --penalty."
        )
    return NuCondition(model) if penalty == "nu" else None
