"""The compiled loops that run a tape. Other Numba code may call them.

Arrays must be C-contiguous and of the tape's type, and their shapes are not checked. `advance` and
`pull_back` take tiles of `tape.width` samples, with the last axis running over (element, sample): for a
narrow tape that is the plain layout (sample, time, element).
"""

from typing import cast

import numpy as np

from . import instructions as do
from .compiling import compiled, internal
from .tape import Floats, Indices, Op, Tape

_TOP = cast(int, np.int64(0))  # A literal 0 would compile the interpreter a second time.


@internal
def _execute(code: Indices, start: int, stop: int, matrices: Floats, work: Floats, width: int) -> None:
    for line in range(start, stop):
        op, out, size = code[line, 0], code[line, 1], code[line, 2]
        a, b, c, columns = code[line, 3], code[line, 4], code[line, 5], code[line, 6]
        if op == Op.WIDE_PRODUCT:
            # A Jacobian's seeds are unit vectors, so skipping zeros saves a factor of n.
            first, last = 0, columns
            while first < last and do.is_zero(work, a + first * width):
                first += 1
            while first < last and do.is_zero(work, a + (last - 1) * width):
                last -= 1
            do.wide_product(work, matrices, out, size, a, b, c, columns, first, last)
        elif op == Op.NARROW_PRODUCT:
            do.narrow_product(work, matrices, out, size, a, b, c, columns)
        elif op == Op.OUTER_PRODUCT:
            do.outer_product(work, out, size, a, b, columns)
        elif op == Op.MULTIPLY_ADD:
            do.multiply_add(work, out, size, a, b, c)
        elif op == Op.BLEND:
            do.blend(work, out, size, a, b, c)
        elif op == Op.SIGMOID:
            do.sigmoid(work, out, size, a, b, c)
        elif op == Op.TANH:
            do.tanh(work, out, size, a, b, c)
        elif op == Op.CLIP:
            do.clip(work, out, size, a, b, c)
        elif op == Op.SOFTSIGN:
            do.softsign(work, out, size, a, b, c)
        elif op == Op.ELU:
            do.elu(work, out, size, a, b, c)
        elif op == Op.SIGMOID_SLOPE:
            do.sigmoid_slope(work, out, size, a, b, c)
        elif op == Op.TANH_SLOPE:
            do.tanh_slope(work, out, size, a, b, c)
        elif op == Op.CLIP_SLOPE:
            do.clip_slope(work, out, size, a, b, c)
        elif op == Op.SOFTSIGN_SLOPE:
            do.softsign_slope(work, out, size, a, b, c)
        elif op == Op.ELU_SLOPE:
            do.elu_slope(work, out, size, a, b, c)


@internal
def _put(work: Floats, width: int, addresses: Indices, array: Floats, tile: int, time: int) -> None:
    start = (tile * array.shape[1] + time) * array.shape[2]
    for index in range(len(addresses)):
        if width == 1:
            work[addresses[index]] = array[tile, time, index]
        else:
            do.copy_vector(work, addresses[index], array, start + index * width)


@internal
def _get(work: Floats, width: int, addresses: Indices, array: Floats, tile: int, time: int) -> None:
    start = (tile * array.shape[1] + time) * array.shape[2]
    for index in range(len(addresses)):
        if width == 1:
            array[tile, time, index] = work[addresses[index]]
        else:
            do.copy_vector(array, start + index * width, work, addresses[index])


@compiled
def advance(tape: Tape, inputs: Floats, states: Floats, outputs: Floats) -> None:
    """Simulate from states[:, 0], filling the later states and the outputs.

    If `states` has room for one time only, it is overwritten and ends as the final state.
    """
    work, width, n = tape.work, tape.width, tape.state_size
    state, given, next_state, output = (
        tape.arguments[:n],
        tape.arguments[n:],
        tape.results[:n],
        tape.results[n:],
    )
    stride = 1 if states.shape[1] > 1 else 0
    for tile in range(inputs.shape[0]):
        for time in range(inputs.shape[1]):
            _put(work, width, state, states, tile, time * stride)
            _put(work, width, given, inputs, tile, time)
            _execute(tape.code, _TOP, tape.slopes_start, tape.matrices, work, width)
            _get(work, width, next_state, states, tile, (time + 1) * stride)
            _get(work, width, output, outputs, tile, time)


@compiled
def pull_back(
    tape: Tape, inputs: Floats, states: Floats, by_state: Floats, by_output: Floats, by_input: Floats
) -> None:
    """Carry the cotangents of a trajectory back, ending with that of x_0 in by_state[:, 0].

    `by_state` is overwritten. If it has room for one time only, it starts as the cotangent of the final
    state. `by_input` is filled.
    """
    work, width, n = tape.work, tape.width, tape.state_size
    stride = 1 if by_state.shape[1] > 1 else 0
    for tile in range(inputs.shape[0]):
        for time in range(inputs.shape[1] - 1, -1, -1):
            _put(work, width, tape.arguments[:n], states, tile, time)
            _put(work, width, tape.arguments[n:], inputs, tile, time)
            _put(work, width, tape.seeds[:n], by_state, tile, (time + 1) * stride)
            _put(work, width, tape.seeds[n:], by_output, tile, time)
            _execute(tape.code, _TOP, len(tape.code), tape.matrices, work, width)
            _get(work, width, tape.gradients[n:], by_input, tile, time)
            _get(work, width, tape.gradients[:n], by_state, tile, (time + 1) * stride)
            for index in range(stride * n * width):
                by_state[tile, time, index] += by_state[tile, time + 1, index]


@compiled
def differentiate(tape: Tape, points: Floats, values: Floats, jacobians: Floats) -> None:
    """At each point (x, u), write (x⁺, y) and its Jacobian [[A, B], [C, D]]. It needs a wide tape."""
    work, width = tape.work, tape.width
    results, arguments = len(tape.results), len(tape.arguments)
    for row in range(results):
        for lane in range(width):
            work[tape.seeds[row] + lane] = 0
    for first in range(0, len(points), width):
        count = min(width, len(points) - first)
        # Lanes left over repeat the points, and work on further rows of their Jacobians.
        copies = width // count
        for lane in range(width):
            point = first + lane % count
            for column in range(arguments):
                work[tape.arguments[column] + lane] = points[point, column]
        _execute(tape.code, _TOP, tape.adjoint_start, tape.matrices, work, width)
        for top in range(0, results, copies):
            rows = min(copies, results - top)
            for copy in range(rows):
                for point in range(count):
                    work[tape.seeds[top + copy] + copy * count + point] = 1
            _execute(tape.code, tape.adjoint_start, len(tape.code), tape.matrices, work, width)
            for copy in range(rows):
                for point in range(count):
                    row, lane = top + copy, copy * count + point
                    values[first + point, row] = work[tape.results[row] + lane]
                    for column in range(arguments):
                        jacobians[first + point, row, column] = work[tape.gradients[column] + lane]
                    # Last, since a result that is an argument itself shares its seed with the gradient.
                    work[tape.seeds[row] + lane] = 0
