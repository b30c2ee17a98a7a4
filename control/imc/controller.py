"""The running internal model controller."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ...certify.results import ModelResult
from ...models.box import Array, Box
from ...models.errors import InputError, NotCertified
from ...models.graph import Model
from ...models.measurement import measured
from ...verification.outputs import output_box
from ..conditions import Conditions
from ..controller import PLAUSIBLE_SPANS
from ..design import require_covered
from ..equilibrium import Equilibria, shared_equilibria
from ..signals import signal_vector
from .inverse import lag_share


@dataclass(frozen=True, eq=False)
class ImcDesign:
    """Making one raises `NotCertified` unless both parts are proved, and each stays in the other's range."""

    model: ModelResult
    inverse: ModelResult
    input_range: Box
    initial_input: Array
    reference_filter: float
    mismatch_filter: float

    def __post_init__(self) -> None:
        for name, part in (("model", self.model), ("inverse", self.inverse)):
            if part.verdict != "proved":
                raise NotCertified(f"The {name} is not proved δISS. Train it with other settings.")
        require_covered(self.model, self.input_range)
        model, inverse = self.model.model, self.inverse
        if (inverse.model.input_size, inverse.model.output_size) != (model.output_size, model.input_size):
            raise InputError(
                f"The inverse must take the model's {model.output_size} output(s) and give its "
                f"{model.input_size} input(s). Leave inverse out to train one."
            )
        given = output_box(inverse.model, inverse.input_range, inverse.state_box, inverse.state_box)
        if not self.input_range.contains(given):
            raise NotCertified(
                f"The inverse may give {given}, which leaves the input range {self.input_range}. "
                "Leave inverse out to train one that saturates."
            )

    def at_rest(self) -> tuple[Model, Model, Array]:
        """The inverse and the model, each starting at rest under the initial input, and the output there.

        The model's output is the newest one, which the next measurement is compared with.
        """
        rest = _equilibria(self.model).at(self.initial_input)
        held = _equilibria(self.inverse).at(rest.output)
        parts = (self.inverse.model, held.state), (measured(self.model.model), rest.state)
        inverse, model = (_starting_at(part, state) for part, state in parts)
        return inverse, model, rest.output


class Imc:
    """u = inverse(filtered(set-point − filtered(y − ŷ))), with ŷ from the model."""

    def __init__(self, design: ImcDesign) -> None:
        self.design, self._start = design, design.at_rest()
        self._names, self._references = design.model.model.output_names, design.inverse.input_range
        self._plausible = PLAUSIBLE_SPANS * 2 * self._references.radius
        self._shares = lag_share(design.mismatch_filter), lag_share(design.reference_filter)
        self.reset()

    @property
    def conditions(self) -> Conditions:
        design = self.design
        checked = [
            f"The {name} is proved δISS for inputs in {part.input_range}: μ = {part.constants.mu:.4g}, "
            f"λ = {part.constants.rate:.6g}."
            for name, part in (("model", design.model), ("inverse", design.inverse))
            if part.constants
        ]
        checked.append(f"The inverse's output never leaves the input range {design.input_range}.")
        assumed = (
            "The loop is δISS for a plant that equals the model plus any output disturbance. The model's "
            "accuracy was not checked; with a poor model, lengthen mismatch_filter.",
            "The offset at rest is the inverse's static error, which training makes small but not zero.",
        )
        return Conditions(tuple(checked), (*assumed, *design.model.model.info.assumptions))

    def reset(self) -> None:
        inverse, model, output = self._start
        self._inverse, self._model = _Running(inverse), _Running(model)
        self.prediction, self.reference, self.mismatch = output, output, np.zeros(len(output))

    def step(self, measurement: ArrayLike | None, setpoint: ArrayLike) -> Array:
        """The input to apply now. The arguments are those of `Nmpc.step`."""
        setpoint = signal_vector(setpoint, self._names, "set-point")
        error = signal_vector(measurement, self._names, "measurement", finite=False) - self.prediction
        error = np.where(abs(error) <= self._plausible, error, self.mismatch)
        self.mismatch = self.mismatch + self._shares[0] * (error - self.mismatch)
        reference = self.reference + self._shares[1] * (setpoint - self.mismatch - self.reference)
        self.reference = np.minimum(np.maximum(reference, self._references.low), self._references.high)
        inputs = self._inverse.step(self.reference)
        self.prediction = self._model.step(inputs)
        return inputs


class _Running:
    """A graph and its state, stepped without the overhead of a batch."""

    def __init__(self, model: Model) -> None:
        from ...models.kernel.interpreter import advance
        from ...models.kernel.lowering import lower

        self._advance, self._tape = advance, lower(model, "outputs", wide=False).load()
        self._state, self._size = model.initial_state.reshape(1, 1, -1), model.output_size

    def step(self, inputs: Array) -> Array:
        outputs = np.empty((1, 1, self._size))
        self._advance(self._tape, inputs.reshape(1, 1, -1), self._state, outputs)
        return outputs[0, 0]


def _equilibria(result: ModelResult) -> Equilibria:
    return shared_equilibria(result.model, result.input_range, result.state_box)


def _starting_at(model: Model, state: Array) -> Model:
    blocks = zip(model.states, model.state_slices, strict=True)
    return replace(model, states=tuple(replace(block, initial=state[place]) for block, place in blocks))
