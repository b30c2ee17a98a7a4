"""Run a model on the inputs in a data file."""

from __future__ import annotations

import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .box import Array, frozen_array
from .data import ColumnNames, Dataset, DataSource, read_signals
from .errors import InputError
from .files import write_atomically
from .graph import Model
from .loading import ModelSource, load
from .options import ReadOptions
from .readers.faults import listed
from .simulation import respond
from .state_files import checked_state, read_state
from .tables.writing import csv_text


@dataclass(frozen=True, eq=False)
class Simulation:
    """The outputs y_k for the inputs u_k. Several experiments follow one another, each from the start."""

    model: Model
    outputs: Array
    lengths: tuple[int, ...]
    """The samples of each experiment."""
    final_state: Array
    """The state after the last sample, from which a later run can go on."""
    notes: tuple[str, ...]
    """Where the data leaves what the model was made for."""

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.model.output_names

    def csv(self) -> str:
        """One column for each output, after a column "experiment" if there are several."""
        if len(self.lengths) == 1:
            return csv_text(self.output_names, self.outputs)
        labels = np.repeat(np.arange(len(self.lengths)) + 1, self.lengths).tolist()
        return csv_text(["experiment", *self.output_names], self.outputs, labels)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, self.csv())


def simulate(
    model: ModelSource,
    data: DataSource | np.ndarray,
    inputs: ColumnNames | None = None,
    *,
    initial_state: str | os.PathLike[str] | ArrayLike | None = None,
    options: ReadOptions | None = None,
) -> Simulation:
    """The model's response to the columns `inputs` of `data`, or to an array with one row for each sample.

    `inputs` defaults to the names that the model carries, and `initial_state` to the model's own.
    """
    model = load(model, options)
    model.require_output()
    dataset = _read_inputs(model, data, inputs)
    if isinstance(initial_state, str | os.PathLike):
        start = read_state(initial_state, model)
    else:
        start = model.initial_state if initial_state is None else checked_state(model, initial_state)
    finals, parts = zip(*(respond(model, e.inputs, start) for e in dataset.experiments), strict=True)
    outputs = np.concatenate(parts)
    outputs.flags.writeable = False
    lengths = tuple(len(experiment.inputs) for experiment in dataset.experiments)
    return Simulation(model, outputs, lengths, frozen_array(finals[-1]), _notes(model, dataset, outputs))


def _read_inputs(model: Model, data: DataSource | np.ndarray, inputs: ColumnNames | None) -> Dataset:
    if isinstance(data, np.ndarray) and data.ndim in (1, 2) and data.size:
        columns = {f"u{index + 1}": column for index, column in enumerate(data.reshape(len(data), -1).T)}
        source, inputs = columns, list(columns)
    else:
        source, inputs = data, inputs or model.info.input_names
    if not inputs:
        raise InputError(
            f"The model does not name its {model.input_size} input(s). Name their columns with --inputs."
        )
    dataset = read_signals(source, inputs, allow_constant=True)  # pyright: ignore[reportArgumentType]
    if len(dataset.input_names) != model.input_size:
        raise InputError(
            f"The model takes {model.input_size} input(s), but got {len(dataset.input_names)}: "
            f"{listed(dataset.input_names)}. Name one column for each input with --inputs."
        )
    return dataset


def _notes(model: Model, dataset: Dataset, outputs: Array) -> tuple[str, ...]:
    notes, info = [], model.info
    if info.input_range and not all(info.input_range.contains(e.inputs) for e in dataset.experiments):
        notes.append(f"The inputs leave the model's range {info.input_range}.")
    if info.sample_time and dataset.sample_time and abs(dataset.sample_time / info.sample_time - 1) > 0.02:
        notes.append(
            f"The data's sample time is {dataset.sample_time:.6g}, but the model's is {info.sample_time:.6g}."
        )
    if len(diverged := np.flatnonzero(~np.isfinite(outputs).all(axis=1))):
        notes.append(f"The model diverges: its output overflows at sample {diverged[0] + 1}.")
    return tuple(notes)
