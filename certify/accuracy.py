"""How well a model predicts measured data. A network of zeros is stable too."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..models.box import Array, Box, frozen_array
from ..models.data import ColumnNames, Dataset, DataSource, read_signals
from ..models.errors import InputError
from ..models.graph import Model
from ..models.simulation import respond

WASHOUT = 50
"""The samples left out by default, or a fifth of the shortest experiment if that is less."""
BINS = 20
EXCERPT_SAMPLES = 1500


@dataclass(frozen=True, eq=False)
class OutputFit:
    """The free-run error of one output after the washout. Both figures are None if the model diverges."""

    name: str
    rmse: float | None
    fit: float | None
    """100 (1 − ‖y − ŷ‖ / ‖y − mean y‖), in percent. None also if the measured output is constant."""


@dataclass(frozen=True)
class InputCoverage:
    """How one measured input relates to its certified range. Shares are in percent."""

    name: str
    low: float
    high: float
    inside: float
    """The samples that lie in the range."""
    coverage: float
    """The part of the range between the smallest and the largest sample."""
    visited: float
    """The part of the range, cut into `BINS` equal bins, that holds a sample."""


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A stretch of the longest experiment, from sample `first` on, to plot."""

    first: int
    measured: Array
    predicted: Array


@dataclass(frozen=True, eq=False)
class Accuracy:
    samples: int
    sample_time: float | None
    washout: int
    outputs: tuple[OutputFit, ...]
    inputs: tuple[InputCoverage, ...]
    inside: float
    """The samples with every input in the certified range, in percent."""
    predictions: tuple[Array, ...] = field(repr=False)
    """The outputs for each experiment, from the model's own initial state. `check` does not keep them."""
    excerpt: Excerpt | None = field(repr=False)
    """None without output columns."""


def read_measurements(
    source: DataSource, model: Model, inputs: ColumnNames | None, outputs: ColumnNames | None
) -> Dataset:
    """The columns that were named, or else those that the model names, or else u and y, or u1, u2, ..."""
    named = inputs is not None
    if inputs is None:
        inputs = model.info.input_names or ("u" if model.input_size == 1 else model.input_names)
    if outputs is None and named and not model.info.output_names:
        outputs = ()
    elif outputs is None:
        outputs = model.info.output_names or ("y" if model.output_size == 1 else model.output_names)
    try:
        data = read_signals(source, inputs, outputs, allow_constant=True)
    except InputError as error:
        if "There is no column" not in str(error):
            raise
        advice = "Name the columns with --inputs and --outputs, or with those keys in a policy."
        raise InputError(f"{error} {advice}") from error
    if data.output_names:
        model.require_output()
        _require_count(data.output_names, model.output_size, "output")
    _require_count(data.input_names, model.input_size, "input")
    return data


def _require_count(names: tuple[str, ...], size: int, kind: str) -> None:
    if len(names) != size:
        raise InputError(
            f"The model has {size} {kind}(s), but the data gives {len(names)}: {', '.join(names)}. "
            f"Name one column for each with --{kind}s, in the model's order and with commas between."
        )


def data_range(data: Dataset) -> Box:
    """The smallest box around the measured inputs."""
    inputs = np.concatenate([experiment.inputs for experiment in data.experiments])
    box = Box(inputs.min(axis=0), inputs.max(axis=0))
    for name, (low, high) in zip(data.input_names, box.pairs(), strict=True):
        if low == high:
            raise InputError(f'The input "{name}" is constant in the data, so pass --input-range LO:HI.')
    return box


def washout_for(data: Dataset, washout: int | None) -> int:
    shortest = min(len(experiment.inputs) for experiment in data.experiments)
    if washout is None:
        return min(WASHOUT, shortest // 5)
    if washout > shortest - 2:
        raise InputError(
            f"A washout of {washout} leaves too little of an experiment of {shortest} samples. "
            "Lower --washout, or use longer data."
        )
    return washout


def measure_accuracy(model: Model, data: Dataset, input_range: Box, washout: int | None = None) -> Accuracy:
    """Run the model freely on the measured inputs, and compare its outputs with the measured ones."""
    washout = washout_for(data, washout)
    predictions, fits, excerpt = (), (), None
    if data.output_names:
        predictions = tuple(frozen_array(respond(model, e.inputs)[1]) for e in data.experiments)
        measured = np.concatenate([experiment.outputs[washout:] for experiment in data.experiments])
        predicted = np.concatenate([prediction[washout:] for prediction in predictions])
        fits = tuple(map(output_fit, data.output_names, measured.T, predicted.T))
        excerpt = _excerpt(data, predictions, washout)
    inputs = np.concatenate([experiment.inputs for experiment in data.experiments])
    inside = (input_range.low <= inputs) & (inputs <= input_range.high)
    coverage = tuple(map(_coverage, data.input_names, inputs.T, inside.T, input_range.pairs()))
    share = 100 * float(inside.all(axis=1).mean())
    return Accuracy(len(inputs), data.sample_time, washout, fits, coverage, share, predictions, excerpt)


def _excerpt(data: Dataset, predictions: tuple[Array, ...], washout: int) -> Excerpt:
    longest = int(np.argmax([len(prediction) for prediction in predictions]))
    # With a long washout, it moves on to where the error counts.
    first = max(0, washout - EXCERPT_SAMPLES // 5)
    runs = data.experiments[longest].outputs, predictions[longest]
    return Excerpt(first, *(frozen_array(run[first : first + EXCERPT_SAMPLES]) for run in runs))


def output_fit(name: str, measured: Array, predicted: Array) -> OutputFit:
    with np.errstate(over="ignore", invalid="ignore"):
        rmse = float(np.sqrt(np.mean((measured - predicted) ** 2)))
    if not np.isfinite(rmse):
        return OutputFit(name, None, None)
    varies = measured.min() < measured.max()
    return OutputFit(name, rmse, 100 * (1 - rmse / float(measured.std())) if varies else None)


def _coverage(name: str, values: Array, inside: np.ndarray, ends: tuple[float, float]) -> InputCoverage:
    low, high = float(values.min()), float(values.max())
    overlap = max(0.0, min(high, ends[1]) - max(low, ends[0]))
    bins = np.minimum((values[inside] - ends[0]) / (ends[1] - ends[0]) * BINS, BINS - 1).astype(int)
    shares = inside.mean(), overlap / (ends[1] - ends[0]), np.count_nonzero(np.bincount(bins)) / BINS
    return InputCoverage(name, low, high, *(100 * float(share) for share in shares))
