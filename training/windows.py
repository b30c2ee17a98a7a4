"""Overlapping windows, so that one batch simulates every record and scores every sample once."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from ..models.box import Array
from ..models.graph import Model
from ..models.simulation import respond
from .records import Record, starting_state

LANES = 16
"""The simulator runs this many windows for the price of one."""
SHORTEST, LONGEST = 600, 1200


class Batch(NamedTuple):
    inputs: Array
    outputs: Array
    scored: Array
    """1 where a sample counts and 0 elsewhere, with shape (windows, steps, 1)."""
    initial: Array


class _Window(NamedTuple):
    record: int
    start: int
    first: int
    end: int


class Windows:
    """A window's first quarter or more is its washout, except where it starts with its record."""

    def __init__(self, records: Sequence[Record], length: int | None = None) -> None:
        self.records = records
        total = sum(len(record.scored) for record in records)
        stride = ceil(total / max(LANES - len(records) + 1, LANES // 2))
        length = length or int(np.clip(ceil(stride * 4 / 3), SHORTEST, LONGEST))
        self.length = min(length, max(len(record.inputs) for record in records))
        stride = min(stride, max(1, self.length * 3 // 4))
        self.windows = []
        for index, record in enumerate(records):
            first, size = record.first, len(record.inputs)
            while first < size:
                end = min(max(first + stride, self.length), size)
                self.windows.append(_Window(index, max(0, end - self.length), first, end))
                first = end

    def draw(
        self, model: Model, generator: np.random.Generator, most_samples: int, *, random_states: bool
    ) -> Batch:
        """Windows start from the state that the model has there in a free run, or from any that it visits."""
        count = LANES * max(1, most_samples // (LANES * self.length))
        chosen = [self.windows[index] for index in np.sort(generator.permutation(len(self.windows))[:count])]
        inputs, outputs, scored = [], [], []
        for index, start, first, end in chosen:
            times = np.arange(start, start + self.length)
            # A short record is padded with its last sample.
            inputs.append(self.records[index].inputs[np.minimum(times, end - 1)])
            outputs.append(self.records[index].outputs[np.minimum(times, end - 1)])
            scored.append((first <= times) & (times < end))
        initial = []
        for index, windows in groupby(chosen, lambda window: window.record):
            starts = np.array([window.start for window in windows])
            if random_states:
                starts = np.where(starts > 0, generator.integers(starts[-1] + 1, size=len(starts)), 0)
            initial.extend(_states_at(model, self.records[index], starts.tolist()))
        return Batch(
            np.array(inputs), np.array(outputs), np.array(scored, float)[..., None], np.array(initial)
        )


def _states_at(model: Model, record: Record, times: list[int]) -> list[Array]:
    """States of the free run. All of them would take a gigabyte for a long record and a large model."""
    states = {0: starting_state(model, record)}
    for start, end in pairwise(sorted({0, *times})):
        states[end] = respond(model, record.inputs[start:end], states[start])[0]
    return [states[time] for time in times]
