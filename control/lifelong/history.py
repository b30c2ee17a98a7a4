"""The recent samples of a running plant, and how well they were predicted."""

from collections import deque

import numpy as np

from ...models.box import Array
from ...models.graph import Model
from ...models.simulation import step
from ...training.records import Record, predict

_WASHOUT_SHARE = 0.2
"""The start of a window is not fitted, since its state came from older weights."""
_SMALL_MOVE = 0.01
"""Where the output moves by less than this share of its range, an error counts as a trend, not a gain."""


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
        """The samples as the plant would give them now.

        Drift within the window would be fitted as a slow mode or a wrong gain, so the trend of the model's
        error is carried forward to the last sample. A missing measurement is estimated with it.
        """
        states, inputs, outputs = map(np.array, zip(*self._rows, strict=True))
        window = Record(inputs, outputs, first=int(_WASHOUT_SHARE * len(inputs)), initial=states[0])
        age = np.arange(len(inputs), dtype=np.float64)[::-1]
        for measured, predicted, span in zip(outputs.T, predict(model, window).T, self._span, strict=True):
            terms = np.column_stack([np.ones(len(age)), age, (predicted - predicted.mean()) / span])
            fit = _fitted(terms[window.first :], (measured - predicted)[window.first :])
            measured[:] = np.where(np.isfinite(measured), measured, predicted + terms @ fit) - fit[1] * age
        return window


def _fitted(terms: Array, errors: Array) -> Array:
    """The offset, the trend and the gain that explain the errors, or zeros if most are missing."""
    known = np.isfinite(errors)
    if known.mean() <= 0.5:
        return np.zeros(3)
    prior = [0.0, 0.0, _SMALL_MOVE * np.sqrt(known.sum())]
    return np.linalg.lstsq(np.vstack([terms[known], prior]), np.r_[errors[known], 0.0])[0]
