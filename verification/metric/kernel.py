"""Examine cells: run a program on Taylor models, and test the matrix that it computes.

A cell is a row of its centre and its radius in [−1, 1]ᵈ, followed by its basis T. Cells never interact,
so no result depends on how they are grouped or on which thread takes them.
"""

import numpy as np
from numpy.typing import NDArray

from ...models.box import Array
from ...models.kernel.compiling import compiled
from .basis import improve_basis
from .definite import is_definite, packed, scratch_length
from .lanes import WIDTH, Memory, inner, memory_of, new_rows, select, spread
from .program import SUM, Program
from .taylor import (
    CONSTANT,
    HUGE,
    LINEAR,
    REMAINDER,
    SLOPES,
    add_product,
    add_scaled,
    apply,
    blame_start,
    clear,
    finish,
    register_length,
    size,
)

PROVED = -1


def examine(program: Program, cells: Array, registers: Array | None = None) -> NDArray[np.int64]:
    """For each cell, PROVED or the axis along which to halve it. Improves the cells' bases in place."""
    axes, order = program.axes, program.order
    if cells.shape[1:] != (2 * axes + order**2,):
        raise ValueError("The cells do not belong to this program.")
    outcomes = np.empty(len(cells), dtype=np.int64)
    registers = new_registers(program) if registers is None else registers
    scratch = new_rows(1 + axes + cells.shape[1] + scratch_length(order, axes) + 2 * order**2)
    _examine(
        program.operations, program.terms, program.weights, axes, order, cells, outcomes, registers, scratch
    )
    return outcomes


def new_registers(program: Program) -> Array:
    return new_rows(program.registers * register_length(program.axes))


@compiled
def _examine(
    operations: NDArray[np.int64],
    terms: NDArray[np.int64],
    weights: Array,
    axes: int,
    order: int,
    cells: Array,
    outcomes: NDArray[np.int64],
    registers: Array,
    rows: Array,
) -> None:
    count, fields = cells.shape
    length = blame_start(axes) + axes
    memory, cell = memory_of(registers), memory_of(rows)
    basis, outcome, blame = cell + 2 * axes, cell + fields, cell + (fields + 1)
    sides = memory + (1 + axes + order * order) * length
    for start in range(0, count, WIDTH):
        for lane in range(WIDTH):
            for field in range(fields):
                rows[field, lane] = cells[min(start + lane, count - 1), field]
        _load(memory, cell, axes, order)
        _run(operations, terms, weights, memory, axes)

        clear(blame, axes)
        proved = is_definite(sides + 2 * packed(order, 0) * length, order, axes, blame, blame + axes)
        improve_basis(basis, sides, length, order, blame + axes)
        chosen, worst = spread(0.0), spread(-1.0)
        for axis in range(axes):
            # Where nothing useful is known, halve the longest side.
            cost = select(
                blame[axis] < HUGE, blame[axis] + 1e-12 * cell[axes + axis], HUGE * cell[axes + axis]
            )
            chosen, worst = select(cost > worst, float(axis), chosen), select(cost > worst, cost, worst)
        outcome[0] = select(proved > 0.0, float(PROVED), chosen)

        for lane in range(min(WIDTH, count - start)):
            outcomes[start + lane] = int(rows[fields, lane])
            for field in range(2 * axes, fields):
                cells[start + lane, field] = rows[field, lane]


@inner
def _load(memory: Memory, cell: Memory, axes: int, order: int) -> None:
    """Fill the registers of 1, the coordinates and the basis. Their other numbers stay zero."""
    length = blame_start(axes) + axes
    memory[CONSTANT] = 1.0
    for axis in range(axes):
        form = memory + (1 + axis) * length
        form[CONSTANT] = cell[axis]
        form[SLOPES + axis] = form[LINEAR] = cell[axes + axis]
    for entry in range(order * order):
        memory[(1 + axes + entry) * length + CONSTANT] = cell[2 * axes + entry]


@inner
def _run(
    operations: NDArray[np.int64], terms: NDArray[np.int64], weights: Array, memory: Memory, axes: int
) -> None:
    """A register of degree 0 has only its constant; nothing reads the rest of it."""
    length, first = blame_start(axes) + axes, 0
    for index in range(len(operations)):
        kind, total = operations[index, 0], memory + operations[index, 1] * length
        degree, last = operations[index, 2], operations[index, 3]
        clear(total, length if degree else SLOPES)
        if kind != SUM:
            apply(total, kind, memory + terms[first, 0] * length, axes)
        else:
            magnitude = spread(0.0)
            for term in range(first, last):
                left, right = memory + terms[term, 0] * length, memory + terms[term, 2] * length
                weight = spread(weights[term])
                scale = abs(weight) * size(left)
                magnitude += scale * size(right)
                if terms[term, 3]:
                    add_product(total, weight, left, right, axes)
                else:
                    end = blame_start(axes) if terms[term, 1] == 2 else SLOPES + terms[term, 1] * axes
                    add_scaled(total, weight * right[CONSTANT], left, end, axes)
                    total[REMAINDER] += scale * right[REMAINDER]
            finish(total, magnitude, axes if degree else 0)
        first = last
