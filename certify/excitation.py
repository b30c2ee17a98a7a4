"""Distributions of input sequences. The sequences of a draw are independent, and lie in the input range."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log
from typing import Protocol

import numpy as np

from ..models.box import Array, Box
from ..models.errors import InputError

_BLOCK_ELEMENTS = 2**16
_TILE = 32


class Distribution(Protocol):
    """`str` of a distribution describes it in the results."""

    def draw(self, generator: np.random.Generator, count: int, horizon: int, input_range: Box) -> Array:
        """Sequences with shape (count, horizon, inputs)."""
        ...


@dataclass(frozen=True)
class Steps:
    """Random levels, each held for a whole number of steps drawn from `hold`, both ends included.

    Without `hold`, each sequence picks a time scale of its own, from single steps to a constant input.
    """

    hold: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.hold is not None and not 1 <= self.hold[0] <= self.hold[1] <= 10**9:
            raise InputError(
                f"The hold times {self.hold[0]}:{self.hold[1]} are not valid. "
                "Give the shortest and the longest in samples, such as 5:50."
            )

    def __str__(self) -> str:
        held = "on every time scale" if self.hold is None else f"for {self.hold[0]} to {self.hold[1]} samples"
        return f"steps held {held}, a fifth of them at a limit of the range"

    def draw(self, generator: np.random.Generator, count: int, horizon: int, input_range: Box) -> Array:
        channels = len(input_range)
        if self.hold is None:
            shortest = np.repeat((2.0 * horizon) ** generator.random(count), channels).astype(np.int64)
            longest = 2 * shortest
        else:
            shortest, longest = (np.full(count * channels, end) for end in self.hold)
        # Each channel of each sequence draws enough holds to cover the horizon, and is cut off there.
        needed = -(-horizon // shortest)
        holds = generator.integers(np.repeat(shortest, needed), np.repeat(longest, needed), endpoint=True)
        starts = np.cumsum(holds) - holds
        starts -= np.repeat(starts[np.cumsum(needed) - needed], needed)
        levels = generator.uniform(-1.25, 1.25, len(holds)).clip(-1, 1)
        signals = np.repeat(levels, (horizon - starts).clip(0, holds))
        return _scaled(signals.reshape(count, channels, horizon), input_range)


@dataclass(frozen=True)
class Multisine:
    """Sums of `tones` sines of random phase, scaled to touch a limit of the range.

    The frequencies are log-uniform in `band`, in cycles a sample.
    """

    band: tuple[float, float] = (0.002, 0.2)
    tones: int = 8

    def __post_init__(self) -> None:
        if not 0 < self.band[0] <= self.band[1] <= 0.5:
            raise InputError(
                f"The band {self.band[0]:g}:{self.band[1]:g} is not valid. "
                "Give frequencies in cycles a sample, above 0 and up to 0.5, such as 0.002:0.2."
            )
        if not 1 <= self.tones <= 1000:
            raise InputError(f"A multisine cannot have {self.tones} tones. Give from 1 to 1000.")

    def __str__(self) -> str:
        return f"multisines of {self.tones} tones from {self.band[0]:g} to {self.band[1]:g} cycles a sample"

    def draw(self, generator: np.random.Generator, count: int, horizon: int, input_range: Box) -> Array:
        shape = (count, len(input_range), self.tones, 1)
        frequencies = np.exp(generator.uniform(log(self.band[0]), log(self.band[1]), shape))
        # Writing time as coarse + fine makes the sum a matrix product, with few sines to evaluate.
        fine = np.arange(int(horizon**0.5) + 1)
        coarse = np.exp(2j * np.pi * (frequencies * fine * len(fine) + generator.random(shape)))
        signals = np.imag(coarse.mT @ np.exp(2j * np.pi * frequencies * fine))
        signals = signals.reshape(*shape[:2], -1)[..., :horizon]
        return _scaled(signals / np.abs(signals).max(axis=-1, keepdims=True), input_range)


@dataclass(frozen=True)
class Noise:
    def __str__(self) -> str:
        return "white noise, uniform over the range"

    def draw(self, generator: np.random.Generator, count: int, horizon: int, input_range: Box) -> Array:
        return input_range.sample(generator, count, horizon)


@dataclass(frozen=True, eq=False)
class Windows:
    """Stretches of recorded inputs, each (T, m). Every stretch within one record is equally likely."""

    records: tuple[Array, ...]

    def __str__(self) -> str:
        return f"windows of {sum(map(len, self.records)):,} recorded samples"

    @property
    def longest(self) -> int:
        return max(map(len, self.records), default=0)

    def require_inside(self, input_range: Box) -> None:
        for record in self.records:
            if np.shape(record)[1:] != (len(input_range),):
                raise InputError(
                    f"A record has shape {np.shape(record)}; the model needs (steps, {len(input_range)}). "
                    "Name one column for each input."
                )
            if not input_range.contains(record):
                raise InputError(
                    f"The recorded inputs span {Box(record.min(axis=0), record.max(axis=0))}, "
                    f"which leaves the input range {input_range}. Widen the range."
                )

    def draw(self, generator: np.random.Generator, count: int, horizon: int, input_range: Box) -> Array:
        if horizon > self.longest:
            raise InputError(
                f"The horizon is {horizon:,}, but the longest record has {self.longest:,} samples. "
                "Give a shorter --horizon."
            )
        choices = np.array([max(len(record) - horizon + 1, 0) for record in self.records])
        chosen = generator.choice(len(choices), count, p=choices / choices.sum())
        starts = generator.integers(choices[chosen])
        return np.array([self.records[i][at : at + horizon] for i, at in zip(chosen, starts, strict=True)])


def block_sizes(count: int, elements_each: int) -> Iterator[int]:
    """Split `count` samples into blocks of bounded memory, in whole tiles of the simulator."""
    size = _TILE * max(1, _BLOCK_ELEMENTS // (_TILE * elements_each))
    return (min(size, count - start) for start in range(0, count, size))


def _scaled(signals: Array, input_range: Box) -> Array:
    """From (count, inputs, horizon) in [-1, 1] to sequences in the range."""
    signals *= input_range.radius[:, None]
    signals += input_range.centre[:, None]
    return signals.clip(input_range.low[:, None], input_range.high[:, None], out=signals).mT
