"""The set-points, disturbances and plant parameters of each sample of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...models.box import Array
from ...models.errors import InputError
from ...models.graph import Model
from ..signals import bound_vector, signal_vector
from .spec import Change, Spec


@dataclass(frozen=True, eq=False)
class Schedule:
    """Each array has a row for each sample."""

    setpoints: Array
    input_offsets: Array
    output_offsets: Array
    noise: Array
    parameters: Mapping[str, Array]

    def parameters_at(self, sample: int) -> dict[str, float]:
        return {name: float(values[sample]) for name, values in self.parameters.items()}


def schedule(spec: Spec, model: Model, parameters: Mapping[str, float]) -> Schedule:
    """`parameters` are the plant's values before any change."""
    inputs, outputs = model.input_names, model.output_names
    generator, shape = np.random.default_rng(spec.seed), (spec.steps, len(outputs))
    noise = bound_vector(spec.plant.noise, outputs, "noise") * generator.normal(size=shape)
    for change in (*spec.setpoint, *spec.disturbance):
        if change.at >= spec.steps:
            raise InputError(
                f"A change at sample {change.at} lies after the {spec.steps} steps. Raise steps."
            )

    changes = [(entry, signal_vector(entry.value, outputs, "set-point")) for entry in spec.setpoint]
    if len({entry.at for entry in spec.setpoint}) < len(changes) or min(e.at for e in spec.setpoint) > 0:
        raise InputError("The first set-point must be at sample 0, and each later one needs its own `at`.")
    setpoints = _moving(min(changes, key=lambda change: change[0].at)[1], changes, spec.steps)

    input_offsets, output_offsets = np.zeros((spec.steps, len(inputs))), np.zeros(shape)
    for entry in spec.disturbance:
        share = _share(entry, spec.steps)
        if entry.input is not None:
            input_offsets += share * signal_vector(entry.input, inputs, "input disturbance")
        if entry.output is not None:
            output_offsets += share * signal_vector(entry.output, outputs, "output disturbance")
        spread = bound_vector(entry.random_output, outputs, "random output disturbance")
        output_offsets += share * spread * generator.uniform(-1, 1, shape)
        if unknown := sorted(entry.parameters.keys() - parameters.keys()):
            raise InputError(
                f"The plant has no parameter {unknown[0]!r} to change. It has: "
                f"{', '.join(parameters) or 'none'}."
            )

    def course(name: str) -> Array:
        moves = [
            (entry, np.array([entry.parameters[name]]))
            for entry in spec.disturbance
            if name in entry.parameters
        ]
        return _moving(np.array([parameters[name]]), moves, spec.steps)[:, 0]

    return Schedule(
        setpoints, input_offsets, output_offsets, noise, {name: course(name) for name in parameters}
    )


def _share(change: Change, steps: int) -> Array:
    elapsed = np.arange(steps)[:, None] - change.at
    return np.clip(elapsed / change.ramp, 0.0, 1.0) if change.ramp else (elapsed >= 0).astype(np.float64)


def _moving(first: Array, changes: Sequence[tuple[Change, Array]], steps: int) -> Array:
    """A value that goes, at each change, from where it is then to the new value."""
    values = np.tile(first, (steps, 1))
    for change, goal in sorted(changes, key=lambda pair: pair[0].at):
        share = _share(change, steps)[change.at :]
        values[change.at :] = (1 - share) * values[change.at] + share * goal
    return values
