"""What a simulated plant provides, and how to run one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ...models.box import Array, Box
from ...models.errors import InputError


@dataclass(frozen=True)
class PhysicalPlant(ABC):
    """A sampled differential equation. Its fields are its parameters.

    The output of a sample is measured before that sample's input acts.
    """

    sample_time: ClassVar[float]
    input_names: ClassVar[tuple[str, ...]]
    output_names: ClassVar[tuple[str, ...]]
    input_range: ClassVar[Box]
    nominal_input: ClassVar[tuple[float, ...]]
    settling_samples: ClassVar[int]

    @abstractmethod
    def derivative(self, state: Array, inputs: Array) -> Array: ...

    @abstractmethod
    def output(self, state: Array) -> Array: ...

    @abstractmethod
    def rest(self, inputs: ArrayLike) -> Array:
        """The state at which a constant input holds the plant."""

    def advance(self, state: Array, inputs: Array) -> Array:
        """The state one sample later."""
        return _runge_kutta(lambda point: self.derivative(point, inputs), state, self.sample_time)

    def simulate(self, inputs: ArrayLike, initial: ArrayLike | None = None) -> Array:
        """The outputs (T, p) for inputs (T, m), by default from rest at the nominal input."""
        state = self.rest(self.nominal_input) if initial is None else np.asarray(initial, dtype=np.float64)
        outputs = []
        for row in np.asarray(inputs, dtype=np.float64):
            outputs.append(self.output(state))
            state = self.advance(state, row)
        return np.array(outputs)

    @property
    def parameters(self) -> dict[str, float]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def with_parameters(self, **changes: float) -> Self:
        if unknown := sorted(changes.keys() - self.parameters.keys()):
            raise InputError(
                f"The plant has no parameter {unknown[0]!r}. It has {', '.join(self.parameters)}."
            )
        return replace(self, **changes)


def _runge_kutta(slope: Callable[[Array], Array], state: Array, duration: float) -> Array:
    # One step is enough: both plants are sampled at about a tenth of their time constants.
    first = slope(state)
    second = slope(state + duration / 2 * first)
    third = slope(state + duration / 2 * second)
    fourth = slope(state + duration * third)
    return state + duration / 6 * (first + 2 * (second + third) + fourth)
