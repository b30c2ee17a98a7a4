"""Where the search looks: the model with its boxes, the scale of its states and the work it may spend."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from ...models.box import Array, Box
from ...models.graph import Activation, Affine, Blend, Model, operands
from ...models.simulation import respond, rollout, signal_values
from ...verification.stages import cascade, state_indices

SearchEffort: TypeAlias = Literal["floor", "quick", "thorough"]

_WORK = {"floor": 0.25, "quick": 1.0, "thorough": 8.0}
_MOST_SAMPLES = 2**21
"""The inputs and outputs that one simulation holds in memory."""


@dataclass(frozen=True, eq=False)
class Space:
    model: Model
    input_range: Box
    state_box: Box
    effort: SearchEffort
    generator: np.random.Generator

    @cached_property
    def _weights(self) -> int:
        nodes = (self.model.nodes[signal] for signal in self.model.update_signals)
        return sum(
            int(np.count_nonzero(w)) for node in nodes if isinstance(node, Affine) for w in node.weights
        )

    @cached_property
    def stages(self) -> list[np.ndarray]:
        """Where the states of each stage of a stack lie in x."""
        return [np.array(state_indices(self.model, blocks)) for blocks in cascade(self.model)]

    def count(self, most: int, operation: Literal["step", "newton", "eigenvalues"], least: int = 1) -> int:
        """How many to try: `most` on a small model at the default effort, and fewer on a large one.

        The work of one operation is estimated from the model's size, as a multiple of that for 32 states.
        """
        size, width = self.model.state_size / 32, self.model.input_size / 32
        stepping = self._weights / 4096
        work = {
            "step": stepping + width + size / 2,
            "newton": (size + width) * (stepping / 8 + size / 2 + (size**2 + width**2) / 32),
            "eigenvalues": size**2 * (1 + size / 4) + (size + width) * (stepping / 8 + width**2 / 32),
        }[operation]
        # Large models get more in all, though far less than in proportion.
        return max(least, round(most * _WORK[self.effort] / max(work, 1.0) ** 0.68))

    @cached_property
    def visited(self) -> Box:
        """The states seen in a short simulation, which can be far fewer than the box allows."""
        inputs = np.repeat(self.random_inputs(self.count(16, "step", 4), 4), 16, axis=1)
        states = rollout(self.model, inputs).states.reshape(-1, self.model.state_size)
        states = np.clip(np.nan_to_num(states), -1e9, 1e9)
        return Box(states.min(axis=0), states.max(axis=0))

    @cached_property
    def scale(self) -> Array:
        """The unit in which each state is measured."""
        return np.clip(self.state_box.radius, 1e-3, np.maximum(self.visited.radius, 1.0))

    def random_inputs(self, *shape: int) -> Array:
        """Points of the input range, of which about half lie on its faces and corners."""
        spread = self.generator.choice([1.0, 1.0, 2.0, 1e3], (*shape, 1))
        unit = spread * self.generator.uniform(-1, 1, (*shape, self.model.input_size))
        return self.admissible(self.input_range.centre + self.input_range.radius * unit)

    def random_states(self, *shape: int) -> Array:
        """States near and far from the visited ones, since another attractor may lie anywhere in the box."""
        reach = self.generator.choice([1.0, 2.0, 5.0, 30.0], (*shape, 1)) * self.scale
        low, high = self.inside(self.visited.centre - reach), self.inside(self.visited.centre + reach)
        return self.inside(low + (high - low) * self.generator.uniform(-0.25, 1.25, low.shape).clip(0, 1))

    def admissible(self, inputs: Array) -> Array:
        return np.clip(inputs, self.input_range.low, self.input_range.high)

    def inside(self, states: Array) -> Array:
        return np.clip(states, self.state_box.low, self.state_box.high)

    def distance(self, states: Array, others: Array) -> Array:
        return np.abs((states - others) / self.scale).max(axis=-1)

    def settled(self, cycles: Array, states: Array, steps: int) -> Array:
        """The states after at least `steps` steps, in whole cycles of inputs (count, period, m)."""
        repeats = -(-steps // cycles.shape[1])
        at_once = max(_MOST_SAMPLES // (cycles[..., 0].size * (cycles.shape[2] + self.model.output_size)), 1)
        for done in range(0, repeats, at_once):
            states = respond(self.model, np.tile(cycles, (1, min(at_once, repeats - done), 1)), states)[0]
        return states

    def arguments(self, states: Array, inputs: Array) -> Array:
        """The argument of every activation in the update, measured from the middle of its steep part."""
        values, parts = signal_values(self.model, states, inputs), [states[..., :0]]
        for signal in self.model.update_signals:
            if isinstance(node := self.model.nodes[signal], Activation | Blend):
                ends = (node.function.low, node.function.high) if node.function.kind == "clip" else ()
                parts.append(values[operands(node)[0]] - np.mean([e for e in ends if np.isfinite(e)] or [0]))
        return np.concatenate(parts, axis=-1)

    def targets(self, *shape: int) -> Array:
        """Values of an argument worth visiting: mostly the steepest point, and sometimes the shoulders."""
        return self.generator.choice([0.01, 0.01, 0.3, 1.5], shape) * self.generator.normal(size=shape)
