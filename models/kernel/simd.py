"""Explicit vector code for Numba, written as ordinary Python.

A function marked `emitted` runs once, at compile time, on stand-ins for its arguments; each operation on
them appends an LLVM instruction. LLVM maps the vectors to the registers of whatever processor it runs on.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic

_FEATURES = getattr(config, "CPU_FEATURES", None)
VECTOR_BYTES = (
    128 if "+avx512f" in (codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES) else 64
)
"""At least two registers, so that a block of vectors keeps the multipliers busy."""

_INDEX, _LANE = ir.IntType(64), ir.IntType(32)


@dataclass(frozen=True)
class Value:
    """An integer or a vector of floats. Python numbers mix with either."""

    builder: Any
    code: Any

    @property
    def double(self) -> bool:
        return isinstance(self.code.type.element, ir.DoubleType)

    def like(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else Value(self.builder, _constant(self.code.type, other))

    def _binary(self, name: str, other: Value | float) -> Value:
        operation = getattr(self.builder, name if self.code.type == _INDEX else "f" + name)
        return Value(self.builder, operation(self.code, self.like(other).code))

    def _call(self, name: str, *others: Value | float) -> Value:
        kind = self.code.type
        signature = ir.FunctionType(kind, [kind] * (1 + len(others)))
        name = f"llvm.{name}.v{kind.count}f{64 if self.double else 32}"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return Value(
            self.builder, self.builder.call(function, [self.code, *(self.like(o).code for o in others)])
        )

    def __add__(self, other: Value | float) -> Value:
        return self._binary("add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self._binary("sub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self._binary("mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self._binary("div", other)

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return Value(self.builder, self.builder.fneg(self.code))

    def __abs__(self) -> Value:
        return self._call("fabs")

    def __lt__(self, other: Value | float) -> Value:
        return Value(self.builder, self.builder.fcmp_ordered("<", self.code, self.like(other).code))

    def __gt__(self, other: Value | float) -> Value:
        return self.like(other) < self

    def times_plus(self, factor: Value | float, term: Value | float) -> Value:
        """self · factor + term, fused where the processor can."""
        return self._call("fmuladd", factor, term)

    def replaced(self, condition: Value, other: Value | float) -> Value:
        """`other` in the lanes where the condition holds."""
        return Value(self.builder, self.builder.select(condition.code, self.like(other).code, self.code))

    def shifted(self, bits: int) -> Value:
        """The floats whose bit patterns are those of this vector, shifted left."""
        integers = ir.VectorType(_INDEX if self.double else _LANE, self.code.type.count)
        moved = self.builder.shl(self.builder.bitcast(self.code, integers), _constant(integers, bits))
        return Value(self.builder, self.builder.bitcast(moved, self.code.type))

    def all_zero(self) -> Value:
        differs = self.builder.fcmp_unordered("!=", self.code, self.like(0.0).code)
        mask = self.builder.bitcast(differs, ir.IntType(self.code.type.count))
        return Value(
            self.builder, self.builder.zext(self.builder.icmp_unsigned("==", mask, mask.type(0)), _INDEX)
        )


@dataclass(frozen=True)
class Pointer:
    """A position in a contiguous array of floats. Offsets count elements, and nothing checks them."""

    builder: Any
    code: Any
    element: Any
    vector_bytes: int = VECTOR_BYTES

    @property
    def lanes(self) -> int:
        return self.vector_bytes // (8 if isinstance(self.element, ir.DoubleType) else 4)

    def __add__(self, offset: Value | int) -> Pointer:
        index = offset.code if isinstance(offset, Value) else _INDEX(offset)
        return replace(self, code=self.builder.gep(self.code, [index], inbounds=True))

    def halved(self) -> Pointer:
        """The same position, with vectors of half the lanes."""
        return replace(self, vector_bytes=self.vector_bytes // 2)

    def _vector(self) -> Any:
        return self.builder.bitcast(self.code, ir.VectorType(self.element, self.lanes).as_pointer())

    def load(self) -> Value:
        return Value(self.builder, self.builder.load(self._vector(), align=4))

    def store(self, value: Value) -> None:
        self.builder.store(value.code, self._vector(), align=4)

    def splat(self) -> Value:
        """This one element in every lane."""
        blank = ir.VectorType(self.element, self.lanes)(ir.Undefined)
        first = self.builder.insert_element(blank, self.builder.load(self.code), _LANE(0))
        return Value(
            self.builder, self.builder.shuffle_vector(first, blank, ir.VectorType(_LANE, self.lanes)(None))
        )


class Variable:
    """A value that a loop updates. It lives in registers."""

    def __init__(self, value: Value) -> None:
        self.builder, self.slot = value.builder, cgutils.alloca_once_value(value.builder, value.code)

    def get(self) -> Value:
        return Value(self.builder, self.builder.load(self.slot))

    def set(self, value: Value) -> None:
        self.builder.store(value.code, self.slot)


@contextmanager
def loop(start: Value | int, stop: Value, step: int = 1) -> Iterator[Value]:
    """`for index in range(start, stop, step)` in the emitted code."""
    with cgutils.for_range_slice(stop.builder, stop.like(start).code, stop.code, _INDEX(step)) as (index, _):
        yield Value(stop.builder, index)


def emitted(function: Callable[..., Value | None]) -> Callable[..., Any]:
    """Make a function of pointers and integers callable from Numba, with arrays and integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def stand_in(kind: Any, code: Any) -> Pointer | Value:
            if isinstance(kind, types.Array):
                data = context.make_array(kind)(context, builder, code).data
                return Pointer(builder, data, context.get_data_type(kind.dtype))
            return Value(builder, context.cast(builder, code, kind, types.int64))

        result = function(*map(stand_in, signature.args, arguments))
        return _INDEX(0) if result is None else result.code

    def declare(context: Any, *kinds: Any) -> Any:
        contiguous = all(kind.layout == "C" for kind in kinds if isinstance(kind, types.Array))
        return (types.int64(*kinds), generate) if contiguous else None

    names = ["context", *inspect.signature(function).parameters]
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    vars(declare)["__signature__"] = inspect.Signature(parameters)
    return intrinsic(declare)


def _constant(kind: Any, number: float) -> Any:
    return kind([kind.element(number)] * kind.count) if isinstance(kind, ir.VectorType) else kind(number)
