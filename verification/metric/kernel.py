"""Examine cells: run a program on Taylor models, and test the matrix that it computes.

A cell is a row of its centre and its radius in [−1, 1]ᵈ, followed by its basis T. Cells never interact,
so no result depends on how they are grouped or on which thread takes them.
"""

import numpy as np
from numpy.typing import NDArray

from ...models.box import Array
from ...models.kernel.compiling import compiled
from .basis import improve_basis
from .definite import is_definite, packed, scratch_length, triangle
from .lanes import WIDTH, Memory, inner, memory_of, new_rows, select, spread
from .program import PRODUCT, SCALED, SUM, Program
from .taylor import (
    CONSTANT,
    HUGE,
    LINEAR,
    MOST_TERMS,
    REMAINDER,
    SIZE,
    SLOPES,
    add_deviations,
    apply,
    centre,
    combine,
    finish,
    register_length,
)

PROVED, FALSE = -1, -2
"""FALSE means that the claim fails at the cell's centre."""


def examine(program: Program, cells: Array, registers: Array | None = None) -> NDArray[np.int64]:
    """For each cell, PROVED, FALSE or the axis along which to halve it. Improves the bases in place.

    `registers` come from `new_registers`, and may serve any number of calls for this one program.
    """
    axes, order, length = program.axes, program.order, register_length(program.axes)
    if cells.shape[1:] != (2 * axes + order**2,):
        raise ValueError("The cells do not belong to this program.")
    outcomes = np.empty(len(cells), dtype=np.int64)
    registers = new_registers(program) if registers is None else registers
    scratch = new_rows(1 + axes + cells.shape[1] + max(2 * MOST_TERMS, scratch_length(order, axes)))
    _examine(
        program.operations,
        program.terms,
        program.weights,
        axes,
        order,
        length,
        cells,
        outcomes,
        registers,
        scratch,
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
    length: int,
    cells: Array,
    outcomes: NDArray[np.int64],
    registers: Array,
    rows: Array,
) -> None:
    count, fields = cells.shape
    memory, cell = memory_of(registers), memory_of(rows)
    blame, scratch = cell + (fields + 1), cell + (fields + 1 + axes)
    larger_side = memory + (1 + axes + order * order) * length
    difference = larger_side + triangle(order) * length
    memory[CONSTANT] = memory[SIZE] = 1.0
    for start in range(0, count, WIDTH):
        for lane in range(WIDTH):
            for field in range(fields):
                rows[field, lane] = cells[min(start + lane, count - 1), field]
        for axis in range(axes):
            form = memory + (1 + axis) * length
            form[CONSTANT], form[SIZE] = cell[axis], 1.0
            form[SLOPES + axis] = form[LINEAR] = cell[axes + axis]
        for entry in range(order * order):
            form = memory + (1 + axes + entry) * length
            form[CONSTANT], form[SIZE] = cell[2 * axes + entry], abs(cell[2 * axes + entry])

        _run(operations, terms, weights, memory, scratch, axes)
        proved = is_definite(difference, length, order, axes, blame, scratch)
        improve_basis(cell + 2 * axes, larger_side, length, order, scratch)
        outcome, worst = spread(0.0), spread(-1.0)
        for axis in range(axes):
            # Where nothing useful is known, halve the longest side.
            cost = select(
                blame[axis] < HUGE, blame[axis] + 1e-12 * cell[axes + axis], HUGE * cell[axes + axis]
            )
            outcome, worst = select(cost > worst, float(axis), outcome), select(cost > worst, cost, worst)
        for row in range(order):
            form = difference + packed(row, row) * length
            outcome = select(form[CONSTANT] + form[REMAINDER] < 0.0, float(FALSE), outcome)
        cell[fields] = select(proved > 0.0, float(PROVED), outcome)

        for lane in range(min(WIDTH, count - start)):
            outcomes[start + lane] = int(rows[fields, lane])
            for field in range(2 * axes, fields):
                cells[start + lane, field] = rows[field, lane]


@inner
def _run(
    operations: NDArray[np.int64],
    terms: NDArray[np.int64],
    weights: Array,
    memory: Memory,
    factors: Memory,
    axes: int,
) -> None:
    lefts, rights, roles, first = terms[0], terms[1], terms[2], 0
    for index in range(len(operations)):
        kind, total = operations[index, 0], memory + operations[index, 1]
        degree, last = operations[index, 2], operations[index, 3]
        if kind != SUM:
            apply(total, kind, factors, memory, lefts[first:last], axes, degree)
        else:
            remainder = size = constant = spread(0.0)
            for term in range(first, last):
                left, right = memory + lefts[term], memory + rights[term]
                factor = factors[term - first] = weights[term] * centre(right)
                scale = abs(weights[term]) * left[SIZE]
                size += scale * right[SIZE]
                if roles[term] == SCALED:
                    remainder += scale * right[REMAINDER]
                elif roles[term] == PRODUCT:
                    constant -= factor * centre(left)
            combine(total, factors, memory, lefts[first:last], axes, degree)
            total[CONSTANT] += constant
            total[REMAINDER] += remainder
            total[SIZE] += size
            for term in range(first, last):
                if roles[term] == PRODUCT:
                    add_deviations(
                        total, spread(weights[term]), memory + lefts[term], memory + rights[term], axes
                    )
        finish(total, axes, degree)
        first = last
