"""Runs batches on the interpreter: checks shapes, cuts samples into tiles and shares them among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from math import prod

import numpy as np
from numba.core import config
from numpy.typing import ArrayLike, DTypeLike

from ..errors import InputError
from ..graph import Model
from .interpreter import advance, differentiate, pull_back
from .lowering import Program, Purpose, lower
from .tape import Floats, Tape, aligned_empty

_NARROW_UP_TO = 2
_WORK_PER_THREAD = 3e7
"""In multiplications: about a millisecond, which pays for starting a thread."""


class Run:
    """A simulated batch, which can then be differentiated.

    `inputs` is (..., T, m) and `initial` (..., n). `weights` replaces the model's `weight_vector`.
    Without `history` only the outputs and the final state are kept, which is faster.
    """

    def __init__(
        self,
        model: Model,
        inputs: ArrayLike,
        initial: ArrayLike | None = None,
        *,
        weights: Floats | None = None,
        dtype: DTypeLike = np.float64,
        history: bool = True,
        purpose: Purpose = "outputs",
    ) -> None:
        inputs = _checked(inputs, "inputs", model.input_size, axes=2)
        initial = _checked(model.initial_state if initial is None else initial, "states", model.state_size)
        self._model, self._weights, self._dtype = model, weights, dtype
        self._batch, self._steps = (
            np.broadcast_shapes(inputs.shape[:-2], initial.shape[:-1]),
            inputs.shape[-2],
        )
        self._wide = prod(self._batch) > _NARROW_UP_TO or weights is not None
        program = lower(model, purpose, wide=self._wide, dtype=dtype)
        self._width = program.template.width
        self._inputs = self._tiled(inputs, self._steps, model.input_size)
        self._states = self._empty(self._steps + 1 if history else 1, model.state_size)
        self._states[:, :1] = self._tiled(initial[..., None, :], 1, model.state_size)
        self._outputs = self._empty(self._steps, len(program.template.results) - model.state_size)
        self._share(advance, program, self._inputs, self._states, self._outputs)

    @property
    def outputs(self) -> Floats:
        return self._untiled(self._outputs)

    @property
    def states(self) -> Floats:
        return self._untiled(self._states)

    @property
    def final_state(self) -> Floats:
        return self._untiled(self._states[:, -1:])[..., 0, :]

    def output_range(self, start: int = 0) -> tuple[Floats, Floats]:
        """Each sample's least and greatest outputs from time `start` on."""
        outputs = self._outputs[:, start:]
        low, high = (self._untiled(pick(outputs, axis=1, keepdims=True)) for pick in (np.min, np.max))
        return low[..., 0, :], high[..., 0, :]

    def gradient(
        self, state_cotangent: ArrayLike | None = None, output_cotangent: ArrayLike | None = None
    ) -> tuple[Floats, Floats, Floats | None]:
        """The gradients by the initial state, by the inputs and, if the run was given any, by the weights."""
        model, steps = self._model, self._steps
        if self._states.shape[1] != steps + 1:
            raise ValueError("A run without history cannot be differentiated.")
        purpose = "gradients" if self._weights is None else "weight gradients"
        program = lower(model, purpose, wide=self._wide, dtype=self._dtype)
        by_state = self._cotangent(
            state_cotangent, 1 if state_cotangent is None else steps + 1, model.state_size
        )
        by_output = self._cotangent(output_cotangent, steps, model.output_size)
        by_input = self._empty(steps, model.input_size)
        tapes = self._share(pull_back, program, self._inputs, self._states, by_state, by_output, by_input)
        by_weight = None
        if self._weights is not None:
            sums = [tape.work[program.weight_gradient].reshape(-1, self._width // 2) for tape in tapes]
            by_weight = np.sum([np.einsum("wl->w", lanes) for lanes in sums], axis=0)
        return self._untiled(by_state[:, :1])[..., 0, :], self._untiled(by_input), by_weight

    def _share(self, function: Callable[..., None], program: Program, *arrays: Floats) -> list[Tape]:
        return _in_threads(function, program, self._weights, self._steps * self._width, arrays)

    def _empty(self, times: int, size: int) -> Floats:
        return aligned_empty((-(-prod(self._batch) // self._width), times, size * self._width), self._dtype)

    def _tiled(self, array: ArrayLike, times: int, size: int, padding: float | None = None) -> Floats:
        """Spare lanes hold `padding`, or repeat the last sample so that they overflow only if it does."""
        tiles, width = self._empty(times, size), self._width
        samples = np.broadcast_to(array, (*self._batch, times, size)).reshape(prod(self._batch), times * size)
        lanes = tiles.reshape(len(tiles), times * size, width).transpose(0, 2, 1)
        whole, rest = divmod(len(samples), width)
        lanes[:whole] = samples[: whole * width].reshape(whole, width, times * size)
        if rest:
            lanes[whole, :rest] = samples[whole * width :]
            lanes[whole, rest:] = samples[-1] if padding is None else padding
        return tiles

    def _cotangent(self, array: ArrayLike | None, times: int, size: int) -> Floats:
        if array is not None:
            return self._tiled(array, times, size, padding=0.0)
        zeros = self._empty(times, size)
        zeros.fill(0)
        return zeros

    def _untiled(self, tiles: Floats) -> Floats:
        count, times, size = len(tiles), tiles.shape[1], tiles.shape[2] // self._width
        lanes = tiles.reshape(count, times * size, self._width).transpose(0, 2, 1)
        samples = np.ascontiguousarray(lanes).reshape(count * self._width, times * size)
        return samples[: prod(self._batch)].reshape(*self._batch, times, size)


def jacobians(model: Model, states: ArrayLike, inputs: ArrayLike) -> tuple[Floats, Floats]:
    """(x⁺, y), and its Jacobian by (x, u)."""
    n, results, arguments = (
        model.state_size,
        model.state_size + model.output_size,
        model.state_size + model.input_size,
    )
    states, inputs = _checked(states, "states", n), _checked(inputs, "inputs", model.input_size)
    batch = np.broadcast_shapes(states.shape[:-1], inputs.shape[:-1])
    points = np.empty((*batch, arguments))
    points[..., :n], points[..., n:] = states, inputs
    values, slopes = np.empty((prod(batch), results)), np.empty((prod(batch), results, arguments))
    program = lower(model, "gradients", wide=True)
    _in_threads(differentiate, program, None, 4, (points.reshape(-1, arguments), values, slopes))
    return values.reshape(*batch, results), slopes.reshape(*batch, results, arguments)


def _checked(values: ArrayLike, what: str, size: int, axes: int = 1) -> Floats:
    array = np.asarray(values)
    if array.ndim < axes or array.shape[-1] != size:
        expected = f"(..., steps, {size})" if axes == 2 else f"(..., {size})"
        raise InputError(f"The {what} have shape {array.shape}, but the model needs {expected}.")
    return array


def _in_threads(
    function: Callable[..., None],
    program: Program,
    weights: Floats | None,
    passes: int,
    arrays: tuple[Floats, ...],
) -> list[Tape]:
    """Call `function` on parts of the arrays' first axis, each entry of which costs `passes` of the tape."""
    count = len(arrays[0])
    work = count * passes * (len(program.template.matrices) + 4 * len(program.template.work))
    threads = max(1, min(vars(config)["NUMBA_NUM_THREADS"], count, int(work / _WORK_PER_THREAD)))

    def run(part: int) -> Tape:
        tape, share = program.load(weights), slice(count * part // threads, count * (part + 1) // threads)
        function(tape, *(array[share] for array in arrays))
        return tape

    if threads == 1:
        return [run(0)]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, range(threads)))
