"""The recent samples of a running plant, and how well they were predicted."""

from collections import deque

import numpy as np

from ...models.box import Array
from ...models.graph import Model
from ...models.simulation import step
from ...training.records import Record, predict

_WASHOUT_SHARE = 0.2
"""The start of a window is not fitted, since its state came from older weights."""


class History:
    """Runs the current model and the first one beside the plant, from the inputs alone."""

    def __init__(self, first: Model, length: int, output_span: Array) -> None:
        self._first, self._span = first, output_span
        self._rows: deque[tuple[Array, Array, Array]] = deque(maxlen=length)
        self._last: tuple[Array, Array] | None = None
        self._states = [first.initial_state] * 2
        self._squares, self._counts = np.zeros((2, len(output_span))), np.zeros(len(output_span))

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def errors(self) -> tuple[float, float]:
        """The RMSE so far of the learning model and of the first one: the worst output's, over its range.

        Each sample was predicted before it was learnt.
        """
        learnt, frozen = (np.sqrt(self._squares / np.maximum(self._counts, 1)) / self._span).max(axis=1)
        return float(learnt), float(frozen)

    def add(self, model: Model, estimate: Array, measurement: Array, inputs: Array) -> None:
        """One step of the controller: the state that it planned from, what it read and what it applied."""
        last, self._last = self._last, (inputs.copy(), measurement)
        if last is None:
            self._states = [estimate, estimate]
            return
        applied, output = last[0], measurement if model.feedthrough else last[1]
        self._rows.append((self._states[0], applied, output))
        for index, each in enumerate((model, self._first)):
            self._states[index], prediction = step(each, self._states[index], applied)
            self._squares[index] += np.nan_to_num(prediction - output) ** 2
        self._counts += np.isfinite(output)

    def window(self, model: Model) -> Record:
        """A missing measurement is replaced by the model's own output, so that it asks for no change."""
        states, inputs, outputs = map(np.array, zip(*self._rows, strict=True))
        window = Record(inputs, outputs, first=int(_WASHOUT_SHARE * len(inputs)), initial=states[0])
        np.copyto(outputs, predict(model, window), where=np.isnan(outputs))
        return window
