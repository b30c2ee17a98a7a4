"""The vector loops that carry out one instruction each."""

import inspect
from collections.abc import Callable
from typing import Any

from . import formulas
from .simd import Pointer, Value, Variable, emitted, loop
from .tape import BLOCK


def _elementwise(formula: Callable[..., Value]) -> Callable[..., Any]:
    arity = len(inspect.signature(formula).parameters)

    def apply(work: Pointer, out: Value, size: Value, a: Value, b: Value, c: Value) -> None:
        with loop(0, size, work.lanes) as index:
            row = work + index
            (row + out).store(formula(*((row + operand).load() for operand in (a, b, c)[:arity])))

    return emitted(apply)


multiply_add = _elementwise(formulas.multiply_add)
blend = _elementwise(formulas.blend)
sigmoid = _elementwise(formulas.sigmoid)
tanh = _elementwise(formulas.tanh)
clip = _elementwise(formulas.clip)
softsign = _elementwise(formulas.softsign)
elu = _elementwise(formulas.elu)
sigmoid_slope = _elementwise(formulas.sigmoid_slope)
tanh_slope = _elementwise(formulas.tanh_slope)
clip_slope = _elementwise(formulas.clip_slope)
softsign_slope = _elementwise(formulas.softsign_slope)
elu_slope = _elementwise(formulas.elu_slope)


@emitted
def wide_product(
    work: Pointer,
    matrices: Pointer,
    out: Value,
    size: Value,
    source: Value,
    matrix: Value,
    base: Value,
    columns: Value,
    first: Value,
    last: Value,
) -> None:
    """Uses the columns from `first` up to `last`. The matrix is stored as (block, column, row in block)."""
    lanes = work.lanes
    block = Variable(matrix)
    with loop(0, size, BLOCK * lanes) as start:
        rows = [work + start + row * lanes for row in range(BLOCK)]
        sums = [Variable((row + base).load()) for row in rows]
        with loop(first, last) as column:
            operand = (work + source + column * lanes).load()
            for row, total in enumerate(sums):
                weight = (matrices + block.get() + column * BLOCK + row).splat()
                total.set(weight.times_plus(operand, total.get()))
        for row, total in zip(rows, sums, strict=True):
            (row + out).store(total.get())
        block.set(block.get() + columns * BLOCK)


@emitted
def narrow_product(
    work: Pointer,
    matrices: Pointer,
    out: Value,
    size: Value,
    source: Value,
    matrix: Value,
    base: Value,
    columns: Value,
) -> None:
    """The matrix is stored as (block, column, row in block), with a vector's rows in a block."""
    with loop(0, size, work.lanes) as start:
        total = Variable((work + base + start).load())
        with loop(0, columns) as column:
            weights = (matrices + matrix + start * columns + column * work.lanes).load()
            total.set(weights.times_plus((work + source + column).splat(), total.get()))
        (work + out + start).store(total.get())


@emitted
def outer_product(work: Pointer, out: Value, size: Value, left: Value, right: Value, columns: Value) -> None:
    """Both halves of a vector go into one sum, as moving sums through the cache takes most of the time."""
    half = work.halved()
    first = Variable(out)
    with loop(0, size, work.lanes) as row:
        low, high = ((half + left + row + lane).load() for lane in (0, half.lanes))
        with loop(0, columns) as column:
            total, operand = half + first.get() + column * half.lanes, half + right + column * work.lanes
            partial = low.times_plus(operand.load(), total.load())
            total.store(high.times_plus((operand + half.lanes).load(), partial))
        first.set(first.get() + columns * half.lanes)


@emitted
def is_zero(array: Pointer, at: Value) -> Value:
    return (array + at).load().all_zero()


@emitted
def copy_vector(target: Pointer, to: Value, source: Pointer, at: Value) -> None:
    (target + to).store((source + at).load())
