"""Examine cells: run a program on Taylor models, and test the matrix that it computes.

A cell is a row of its centre and its radius in [−1, 1]ᵈ, followed by its basis T. Cells never interact,
so no result depends on how they are grouped or on which thread takes them.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from ...models.box import Array
from .basis import improve_basis
from .definite import prove_definite, symmetric
from .lanes import WIDTH, Lanes, Memory, Value, choose, compile_function, larger, new_rows, repeat, select
from .program import OPERATION_LENGTH, Program
from .taylor import HUGE, Form, add_product, add_scaled, applied, finished, register_length

PROVED, FALSE = -1, -2
"""FALSE means that the claim fails at the cell's centre."""
_RULES = ((add_scaled, 0, 0), (add_scaled, 1, 0), (add_scaled, 2, 0), (add_product, 2, 2))
"""For each group of a sum's terms, how to add one, and the degrees of its two factors."""
_HELD = 16
"""How many numbers of a total one loop computes, so that they stay in the processor's registers."""


class Examiner:
    """A program with its registers. Each thread needs its own."""

    def __init__(self, program: Program) -> None:
        self.program, self._code = program, _compiled(program.axes, program.order)
        self.registers = new_rows(program.registers * register_length(program.axes))
        self._scratch = new_rows(2 * program.axes + 3 * program.order**2)

    def __call__(self, cells: Array) -> NDArray[np.int64]:
        """For each cell, PROVED, FALSE or the axis along which to halve it. Improves the bases in place."""
        axes, outcomes = self.program.axes, self._outcomes(cells)
        if len(doubted := np.flatnonzero(outcomes >= axes)):
            # A claim is stronger on a wide cell than at a point, so only the centre alone can show it false.
            centres = cells[doubted]
            centres[:, axes : 2 * axes] = 0.0
            outcomes[doubted] = np.where(self._outcomes(centres) >= axes, FALSE, outcomes[doubted] - axes)
        return outcomes

    def _outcomes(self, cells: Array) -> NDArray[np.int64]:
        program, (count, fields) = self.program, cells.shape
        if fields != 2 * program.axes + program.order**2:
            raise ValueError("The cells do not belong to this program.")
        whole = count - count % WIDTH
        outcomes, last = np.empty(whole + WIDTH), np.resize(cells[whole:], (WIDTH, fields))
        self._run(cells[:whole], outcomes)
        if whole < count:
            self._run(last, outcomes[whole:])
            cells[whole:] = last[: count - whole]
        return outcomes[:count].astype(np.int64)

    def _run(self, cells: Array, outcomes: Array) -> None:
        program = self.program
        tables = (program.operations, len(program.operations), program.terms, program.weights)
        self._code(*tables, cells, len(cells) // WIDTH, outcomes, self.registers, self._scratch)


@cache
def _compiled(axes: int, order: int) -> Callable[..., None]:
    length, square, entries = register_length(axes), order * order, order * (order + 1) // 2
    fields = 2 * axes + square

    def examine(
        operations: Memory,
        operation_count: Lanes,
        terms: Memory,
        weights: Memory,
        cells: Memory,
        blocks: Lanes,
        outcomes: Memory,
        memory: Memory,
        cell: Memory,
    ) -> None:
        def one_block(block: Lanes, _: object) -> None:
            rows, end = cells + block * fields, block.integer(fields)
            repeat(0, end, lambda field, _: cell.put(field, rows.gather(field, fields)))
            _load(memory, cell, axes, square)
            repeat(
                0,
                operation_count,
                lambda i, _: _run(operations + i * OPERATION_LENGTH, terms, weights, memory, axes),
            )
            results = [memory + (1 + axes + square + entry) * length for entry in range(2 * entries)]
            outcomes[block] = _outcome([Form.load(result, axes) for result in results[entries:]], cell + axes)
            _next_basis(cell + 2 * axes, [Form.load(result, axes) for result in results])
            repeat(2 * axes, end, lambda field, _: rows.scatter(field, fields, cell[field]))

        repeat(0, blocks, one_block)

    return compile_function(examine, "iniffnfff")


def _load(memory: Memory, cell: Memory, axes: int, square: int) -> None:
    """Fill the registers of 1, of the coordinates and of the basis. All of them are exact."""
    length = register_length(axes)
    Form.of([1.0, 0.0, 1.0], axes).store(memory, 0)
    for axis in range(axes):
        radius = cell[axes + axis]
        Form.of([cell[axis], 0.0, 1.0, radius, *[0.0] * axis, radius], axes).store(
            memory + (1 + axis) * length, 1
        )
    for entry in range(square):
        value = cell[2 * axes + entry]
        Form.of([value, 0.0, abs(value)], axes).store(memory + (1 + axes + entry) * length, 0)


def _run(operation: Memory, terms: Memory, weights: Memory, memory: Memory, axes: int) -> None:
    """One row of `Program.operations`."""
    shape, target, curve, *ends = (operation[column] for column in range(OPERATION_LENGTH))

    def total(degree: int) -> None:
        def add(group: int, part: slice, term: Lanes, held: Sequence[Value]) -> list[Value]:
            rule, *degrees = _RULES[group]
            left, right = (Form.load(memory + terms[2 * term + side], axes, degrees[side]) for side in (0, 1))
            so_far = Form.of([0] * part.start + list(held), axes)
            return rule(so_far, weights.spread(term), left, right).flat()[part]

        # No number of a total depends on its other numbers, so each part can have a loop of its own.
        numbers = [0.0] * register_length(axes, degree)
        for group, (_, left_degree, _) in enumerate(_RULES):
            for part in _parts(register_length(axes, left_degree)) if left_degree <= degree else ():
                numbers[part] = repeat(ends[group], ends[group + 1], partial(add, group, part), numbers[part])
        finished(Form.of(numbers, axes), degree).store(memory + target, degree)

    def function() -> None:
        finished(applied(curve, Form.load(memory + terms[2 * ends[0]], axes)), 2).store(memory + target)

    choose(shape, [partial(total, 0), partial(total, 1), partial(total, 2), function])


def _parts(length: int) -> list[slice]:
    ends = np.linspace(0, length, -(-length // _HELD) + 1).astype(int).tolist()
    return list(map(slice, ends, ends[1:]))


def _outcome(matrix: Sequence[Form], radii: Memory) -> Lanes:
    """PROVED, or the axis to halve, plus the number of axes if the centre seems to fail."""
    proved, costs = prove_definite(matrix)
    outcome, worst = 0.0, -1.0
    for axis, blame in enumerate(costs):
        # Where nothing useful is known, halve the longest side.
        cost = select(blame < HUGE, blame + 1e-12 * radii[axis], HUGE * radii[axis])
        outcome, worst = select(cost > worst, axis, outcome), larger(cost, worst)
    doubt = 0.0
    for highest in symmetric([form.constant + form.remainder for form in matrix]).diagonal():
        doubt = select(highest < 0.0, len(costs), doubt)
    return select(proved > 0.0, PROVED, outcome + doubt)


def _next_basis(basis: Memory, results: Sequence[Form]) -> None:
    """The rows after the basis are free, and take the two matrices."""
    half = len(results) // 2
    gram, matrix = (symmetric([form.centre for form in part]) for part in (results[:half], results[half:]))
    # On a large cell, the centre of a Gram matrix need not be positive.
    for row, size in enumerate(symmetric([form.size for form in results[:half]]).diagonal()):
        gram[row, row] = larger(gram[row, row], 0.01 * size)
    for index, value in enumerate([*gram.flat, *matrix.flat], gram.size):
        basis[index] = value
    improve_basis(basis, gram[0, 0].integer(len(gram)))
