"""Random pairs of trajectories, and how far apart they stay."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..models.box import Array, Box
from ..models.builder import GraphBuilder
from ..models.graph import Model, Signal
from ..models.simulation import respond
from .excitation import Steps, block_sizes

_ROUND_OFF = 1e-11
"""Differences below this share of the state's size say nothing about the model."""
_FAR = 1e6
"""A side of the state box this many times beyond the states reached counts as open."""


@dataclass(frozen=True, eq=False)
class Separation:
    """The worst that a number of samples showed. Diverged trajectories give infinities."""

    envelope: Array
    """The largest ‖Δx_k‖ / ‖Δx_0‖ under a common input, for k = 0 … horizon."""
    gain: float
    """The largest ‖Δx_k‖ / max_{τ<k} ‖Δu_τ‖ from a common state."""
    last_states: Array
    """Where the pair that was slowest to merge ended, with shape (2, n)."""
    last_inputs: Array
    """The inputs of that pair."""


class PairSampler:
    """A fixed distribution of samples (x₀, x₀′, u, u′).

    Far-apart states alone would flatter a model, since most of the box collapses within a few steps. So
    the draw also favours states that the model really visits, and pairs that are close.
    """

    def __init__(
        self, model: Model, input_range: Box, state_box: Box, generator: np.random.Generator, settling: int
    ) -> None:
        self.model, self.input_range, self.generator = model, input_range, generator
        self.triple = _side_by_side(model)
        self.visited = _visited_states(model, input_range, generator, settling)
        size = np.abs(self.visited).max(axis=0)
        self.round_off = _ROUND_OFF * float(np.linalg.norm(size)) + 1e-100
        self.open = bool(np.any(np.maximum(-state_box.low, state_box.high) > _FAR * (1 + size)))
        self.box = Box(
            np.where(-state_box.low > _FAR * (1 + size), -1 - 3 * size, state_box.low),
            np.where(state_box.high > _FAR * (1 + size), 1 + 3 * size, state_box.high),
        )

    def __str__(self) -> str:
        cut = " (cut at three times the range visited, where it is unbounded)" if self.open else ""
        return (
            f"near and far pairs of initial states, from those the model visits and all the state box{cut}; "
            f"inputs are {Steps()}"
        )

    def draw(self, count: int, horizon: int) -> tuple[Array, Array, Array, Array]:
        first = self._states(count)
        second = first + self._shares(count)[:, None] * (self._states(count) - first)
        return first, second, *self._inputs(count, horizon)

    @np.errstate(all="ignore")
    def measure(self, count: int, horizon: int, report: Callable[[float], None] | None = None) -> Separation:
        """Simulate `count` fresh samples, and report the share that is done."""
        envelope, gain, worst, done = np.zeros(horizon + 1), 0.0, None, 0
        for size in block_sizes(count, horizon * self.model.input_size):
            first, second, inputs, others = self.draw(size, horizon)
            final, squares = respond(
                self.triple, np.concatenate([inputs, others], -1), np.hstack([first, second, first])
            )
            squares[np.isnan(squares)] = np.inf
            squares[..., :2] *= squares[..., :2] > self.round_off**2
            start = np.maximum(np.sum((second - first) ** 2, axis=1), (1e4 * self.round_off) ** 2)
            ratios = squares[..., 0] / start[:, None]
            slowest = int(ratios[:, -1].argmax())
            if worst is None or ratios[slowest, -1] > envelope[-1]:
                worst = final[slowest].reshape(3, -1)[:2], inputs[slowest].copy()
            np.maximum(envelope[1:], ratios.max(axis=0), out=envelope[1:])
            # Equal inputs give 0/0, which fmax skips.
            gains = squares[..., 1] / np.maximum.accumulate(squares[..., 2], axis=1)
            gain = np.fmax.reduce(gains, axis=None, initial=gain)
            done += size
            if report:
                report(done / count)
        assert worst is not None
        envelope[0] = 1.0
        return Separation(np.sqrt(envelope), float(np.sqrt(gain)), *worst)

    def _shares(self, count: int) -> Array:
        """Half are 1, and the rest log-uniform down to 10⁻³."""
        return np.minimum(10 ** self.generator.uniform(-3, 3, count), 1.0)

    def _states(self, count: int) -> Array:
        visited = self.generator.choice(self.visited, count)
        outward = self._shares(count) * (self.generator.random(count) < 2 / 3)
        return visited + outward[:, None] * (self.box.sample(self.generator, count) - visited)

    def _inputs(self, count: int, horizon: int) -> tuple[Array, Array]:
        """u and u′. Half of the differences are constant, which is what shows a static gain."""
        box, generator = self.input_range, self.generator
        inputs, others = (Steps().draw(generator, count, horizon, box) for _ in range(2))
        constant = generator.random(count) < 0.5
        others[constant] = others[constant, :1]
        others -= box.centre
        others *= 2 * self._shares(count)[:, None, None]
        others += inputs
        return inputs, others.clip(box.low, box.high, out=others)


def _visited_states(model: Model, input_range: Box, generator: np.random.Generator, settling: int) -> Array:
    """States that the model passes through from its own initial state, short of overflow."""
    states, visited = model.initial_state, [model.initial_state[None]]
    for inputs in np.array_split(Steps().draw(generator, 32, settling, input_range), 16, axis=1):
        states, _ = respond(model, inputs, states)
        visited.append(states[np.all(np.abs(states) < 1e100, axis=1)])
    return np.concatenate(visited)


def _side_by_side(model: Model) -> Model:
    """Three copies, driven by u, u and u′. The outputs are ‖x₂⁺ − x₁⁺‖², ‖x₃⁺ − x₁⁺‖² and ‖u′ − u‖².

    Computing the distances inside the simulation saves storing the trajectories.
    """
    size = model.input_size
    graph = GraphBuilder(2 * size)
    inputs, others = graph.select(graph.input, slice(size)), graph.select(graph.input, slice(size, None))
    first, second, third = (graph.embed(model, source) for source in (inputs, inputs, others))
    terms: list[tuple[Array, Signal]] = []

    def add_distance(output: int, left: Signal, right: Signal) -> None:
        identity = np.eye(graph.size(left))
        gap = graph.affine((identity, left), (-identity, right), trainable=False)
        terms.append((np.eye(3)[:, [output] * len(identity)], graph.product(gap, gap)))

    for block in model.states:
        add_distance(0, first[block.next], second[block.next])
        add_distance(1, first[block.next], third[block.next])
    add_distance(2, inputs, others)
    return graph.build(graph.affine(*terms, trainable=False))
