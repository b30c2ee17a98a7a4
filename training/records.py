"""Measured records, their initial states, and a model's free-run error on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..models.box import Array
from ..models.graph import Model
from ..models.simulation import respond, rollout

_PRIOR_WEIGHT = 0.01
"""An error of this share of an output's spread weighs as much as one standard deviation of the state."""


@dataclass(frozen=True, eq=False)
class Record:
    """Inputs (T, m) and outputs (T, p). Samples before `first` only bring the state in and are not scored."""

    inputs: Array
    outputs: Array
    first: int = 0
    initial: Array | None = None
    """The state at sample 0. By default it is the model's own, or estimated."""
    washout: int = 0
    """The first samples, from which to estimate that state."""
    name: str = ""

    @property
    def scored(self) -> Array:
        return self.outputs[self.first :]


def output_spread(records: Sequence[Record]) -> Array:
    """The standard deviation of each output, or 1 for one that never moves."""
    outputs = np.concatenate([record.scored for record in records])
    return np.where(np.ptp(outputs, axis=0) > 0, outputs.std(axis=0), 1.0)


def predict(model: Model, record: Record) -> Array:
    """The free-run outputs over the whole record."""
    return respond(model, record.inputs, starting_state(model, record))[1]


def free_run_error(model: Model, records: Sequence[Record]) -> Array:
    """The RMSE of each output over the scored samples."""
    errors = np.concatenate([predict(model, record)[record.first :] - record.scored for record in records])
    return np.sqrt(np.mean(errors**2, axis=0))


def starting_state(model: Model, record: Record) -> Array:
    """The given state, or the one that best explains the washout among states that the model visits."""
    if record.initial is not None:
        return record.initial
    if not record.washout:
        return model.initial_state
    visited = rollout(model, record.inputs[:2000]).states
    if not np.abs(visited).max() < 1e100:
        return model.initial_state
    mean = visited.mean(axis=0)
    _, sizes, axes = np.linalg.svd(visited - mean, full_matrices=False)
    axes *= sizes[:, None] / np.sqrt(len(visited))
    inputs, outputs = record.inputs[: record.washout], record.outputs[: record.washout]
    weight = 1 / (_PRIOR_WEIGHT * output_spread([record]))

    def misfit(points: Array) -> Array:
        errors = weight * (respond(model, inputs, mean + points @ axes)[1] - outputs)
        return np.hstack([errors.reshape(len(points), -1), points])

    point, nudges = np.zeros(len(axes)), 1e-6 * np.eye(len(axes) + 1, len(axes), -1)
    for _ in range(4):
        errors = misfit(point + nudges)
        if not np.isfinite(errors).all():
            break
        step = np.linalg.lstsq((errors[1:] - errors[0]).T / 1e-6, -errors[0])[0]
        trials = point + np.outer([0, 0.1, 0.3, 1], step)
        point = trials[np.nanargmin(np.sum(misfit(trials) ** 2, axis=1))]
    return mean + point @ axes
