"""The answer to a reachability question."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from ...models.box import Array, Box
from ...models.files import write_atomically
from ...models.graph import Model
from ..results import Requirement
from .conditions import Conditions

Safety: TypeAlias = Literal["proved", "statistical", "unsafe", "unknown"]
"""Safe by proof, safe at (ε, β), violated by a known input, or undecided because a simulation overflowed."""


@dataclass(frozen=True, eq=False)
class Extreme:
    """A run whose last sample of one output is `value`. `sign` is −1 for a least and +1 for a greatest."""

    output: int
    sign: int
    value: float
    initial_state: Array = field(repr=False)
    inputs: Array = field(repr=False)

    @property
    def step(self) -> int:
        return len(self.inputs) - 1

    def limit(self, box: Box) -> float:
        """The end of the box that this run approaches."""
        return float((box.high if self.sign > 0 else box.low)[self.output])


def box_of(extremes: Sequence[Extreme]) -> Box:
    """The box of the least and the greatest of each output in turn."""
    return Box(*np.reshape([run.value for run in extremes], (-1, 2)).T)


@dataclass(frozen=True, eq=False)
class Reachability:
    """Three boxes of outputs: sampled ⊂ attained ⊂ guaranteed. It is true unless it misses a limit."""

    model: Model = field(repr=False)
    conditions: Conditions
    distribution: str
    epsilon: float
    beta: float
    seed: int
    samples: int
    sampled: Box
    """With confidence 1 − β, a run from the distribution leaves it with probability at most ε."""
    overflowed: tuple[int, ...]
    """The outputs that overflowed in a random run. There `sampled` is `guaranteed`, not within `attained`."""
    extremes: tuple[Extreme, ...]
    """The runs that attain the ends of `attained`: the least and the greatest of each output in turn."""
    guaranteed: Box
    """No input in the range leaves it, at any time."""
    uses_certificate: bool
    """Whether proved constants made `guaranteed` smaller than the outputs over the state box."""
    safe_outputs: Box | None = None
    require: Requirement = "statistical"
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.passed

    @property
    def attained(self) -> Box:
        return box_of(self.extremes)

    @property
    def violation(self) -> Extreme | None:
        """The run that leaves the safe outputs by most, for the span of its output."""
        safe, spans = self.safe_outputs, np.fmax(self.attained.radius, 1e-300)
        if safe is None:
            return None
        outside = [run for run in self.extremes if run.sign * run.value > run.sign * run.limit(safe)]
        return max(
            outside, key=lambda run: abs(run.value - run.limit(safe)) / float(spans[run.output]), default=None
        )

    @property
    def safety(self) -> Safety | None:
        """None if no safe outputs were given."""
        if self.safe_outputs is None:
            return None
        if self.violation is not None:
            return "unsafe"
        if self.safe_outputs.contains(self.guaranteed):
            return "proved"
        return "statistical" if self.safe_outputs.contains(self.sampled) else "unknown"

    def passes(self, require: Requirement | None = None) -> bool:
        return self.safety in (None, "proved") or self.safety == (require or self.require) == "statistical"

    @property
    def passed(self) -> bool:
        return self.passes()

    @property
    def input_columns(self) -> tuple[str, ...]:
        """The header of a saved violation: the model's names, unless one might not read back as written."""
        names = self.model.input_names
        plain = all(re.fullmatch(r"[^\W\d]\w*", name) for name in names)
        return names if plain else tuple(f"u{index + 1}" for index in range(len(names)))

    def save_violation(self, inputs_path: str | os.PathLike[str], state_path: str | os.PathLike[str]) -> None:
        """Write the offending run in the files that `simulate` reads."""
        from ...models.state_files import write_state
        from ...models.tables.writing import csv_text

        if (violation := self.violation) is None:
            raise ValueError("No run leaves the safe outputs, so there is no violation to save.")
        write_atomically(inputs_path, csv_text(self.input_columns, violation.inputs))
        write_state(state_path, self.model, violation.initial_state)
