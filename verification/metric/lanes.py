"""Vector machine code from plain Python: a `Lanes` value holds one float64 for each of eight cells.

`compile_function` calls a Python function once on stand-ins, and each operation on them appends one LLVM
instruction. Python loops are thus unrolled, and `repeat` and `choose` are the loops and branches that stay.

Every operation is the correctly rounded IEEE one. A product and a sum may be fused, which only removes a
rounding. Nothing is reordered, and NaN and infinity keep their meaning. The integer 0 is a structural zero.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir

from ...models.box import Array

WIDTH = 8
_DOUBLE, _INTEGER, _LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_DOUBLE, WIDTH)

Value: TypeAlias = Any
"""Lanes, a number, or a NumPy array of them."""


class Lanes:
    """Also stands for an integer that is common to all lanes, and for the outcome of a comparison."""

    def __init__(self, builder: Any, code: Any) -> None:
        self.builder, self.code = builder, code

    def operand(self, other: Value) -> Any:
        if isinstance(other, Lanes):
            return other.code
        return _INTEGER(other) if self.code.type == _INTEGER else _constant(other)

    def integer(self, number: int) -> Lanes:
        """A constant, for a loop that is not to be unrolled."""
        return Lanes(self.builder, _INTEGER(number))

    def _binary(self, name: str, left: Value, right: Value) -> Value:
        if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
            return NotImplemented
        operands = self.operand(left), self.operand(right)
        if self.code.type == _INTEGER:
            return Lanes(self.builder, getattr(self.builder, name)(*operands))
        return Lanes(self.builder, getattr(self.builder, "f" + name)(*operands, flags=("contract",)))

    def _call(self, name: str) -> Lanes:
        name, module = f"llvm.{name}.v{WIDTH}f64", self.builder.module
        function = module.globals.get(name) or ir.Function(module, ir.FunctionType(_VECTOR, [_VECTOR]), name)
        return Lanes(self.builder, self.builder.call(function, [self.code]))

    def __add__(self, other: Value) -> Value:
        return self if _is_zero(other) else self._binary("add", self, other)

    def __mul__(self, other: Value) -> Value:
        return 0 if _is_zero(other) else self._binary("mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Value) -> Value:
        return self._binary("sub", self, other)

    def __rsub__(self, other: Value) -> Value:
        return self._binary("sub", other, self)

    def __truediv__(self, other: Value) -> Value:
        return self._binary("div", self, other)

    def __rtruediv__(self, other: Value) -> Value:
        return self._binary("div", other, self)

    def __neg__(self) -> Lanes:
        return Lanes(self.builder, self.builder.fneg(self.code))

    def __abs__(self) -> Lanes:
        return self._call("fabs")

    def sqrt(self) -> Lanes:
        return self._call("sqrt")

    def __lt__(self, other: Value) -> Lanes:
        """False if either side is NaN."""
        return Lanes(self.builder, self.builder.fcmp_ordered("<", self.code, self.operand(other)))

    def __gt__(self, other: Value) -> Lanes:
        return Lanes(self.builder, self.builder.fcmp_ordered(">", self.code, self.operand(other)))

    def __bool__(self) -> bool:
        raise TypeError("The value is only known when the compiled code runs. Use select or choose.")


@dataclass(frozen=True)
class Memory:
    """A position in an array, counted in rows of WIDTH floats or in integers. Nothing is checked."""

    builder: Any
    code: Any

    def __add__(self, offset: Value) -> Memory:
        index = offset.code if isinstance(offset, Lanes) else _INTEGER(offset)
        return Memory(self.builder, self.builder.gep(self.code, [index]))

    def __getitem__(self, index: Value) -> Lanes:
        return Lanes(self.builder, self.builder.load((self + index).code, align=8))

    def put(self, index: Value, value: Value) -> None:
        self.builder.store(_code(value), (self + index).code, align=8)

    __setitem__ = put

    def spread(self, index: Value) -> Lanes:
        """One float of a flat array, in every lane."""
        first = self.builder.insert_element(_VECTOR(ir.Undefined), self._floats()[index].code, _LANE(0))
        return Lanes(
            self.builder, self.builder.shuffle_vector(first, first, ir.VectorType(_LANE, WIDTH)(None))
        )

    def gather(self, index: Value, stride: int) -> Lanes:
        """Floats of a flat array, `stride` apart."""
        vector, floats = _VECTOR(ir.Undefined), self._floats() + index
        for lane in range(WIDTH):
            vector = self.builder.insert_element(vector, floats[lane * stride].code, _LANE(lane))
        return Lanes(self.builder, vector)

    def scatter(self, index: Value, stride: int, value: Lanes) -> None:
        floats = self._floats() + index
        for lane in range(WIDTH):
            floats[lane * stride] = Lanes(self.builder, self.builder.extract_element(value.code, _LANE(lane)))

    def _floats(self) -> Memory:
        return Memory(self.builder, self.builder.bitcast(self.code, _DOUBLE.as_pointer()))


def select(condition: Lanes, chosen: Value, otherwise: Value) -> Lanes:
    return Lanes(condition.builder, condition.builder.select(condition.code, _code(chosen), _code(otherwise)))


def larger(first: Lanes, second: Value) -> Lanes:
    """The maximum, or `second` if either is NaN."""
    return select(first > second, first, second)


def smaller(first: Lanes, second: Value) -> Lanes:
    return select(first < second, first, second)


def anywhere(condition: Lanes) -> Lanes:
    """The integer 1 if the condition holds in some lane, else 0."""
    builder, bits = condition.builder, ir.IntType(WIDTH)
    found = builder.icmp_unsigned("!=", builder.bitcast(condition.code, bits), bits(0))
    return Lanes(builder, builder.zext(found, _INTEGER))


def repeat(start: Value, stop: Lanes, body: Callable[[Lanes, Any], Any], state: Sequence[Value] = ()) -> Any:
    """`for index in range(start, stop): state = body(index, state)`, for a flat sequence of floats."""
    builder, entry = stop.builder, stop.builder.block
    inside, after = builder.append_basic_block(), builder.append_basic_block()

    def enter_or_leave(values: list[Any]) -> None:
        builder.cbranch(builder.icmp_signed("<", values[0], stop.code), inside, after)

    # With a single test at the top instead, LLVM would copy the state to the stack in every round.
    first = [stop.operand(start), *map(_code, state)]
    enter_or_leave(first)
    builder.position_at_end(inside)
    index, *current = carried = [Lanes(builder, builder.phi(value.type)) for value in first]
    updated = body(index, current)
    last, end = [(index + 1).code, *map(_code, updated if len(state) else ())], builder.block
    enter_or_leave(last)
    builder.position_at_end(after)
    results = [Lanes(builder, builder.phi(value.type)) for value in first]
    for variables in (carried, results):
        for variable, before, later in zip(variables, first, last, strict=True):
            variable.code.add_incoming(before, entry)
            variable.code.add_incoming(later, end)
    return results[1:]


def choose(index: Lanes, cases: Sequence[Callable[[], Sequence[Value] | None]]) -> list[Lanes]:
    """`cases[index]()`. Each case returns as many floats as the others, or nothing."""
    builder, ends = index.builder, []
    after, *starts = (builder.append_basic_block() for _ in range(len(cases) + 1))
    switch = builder.switch(index.code, starts[0])
    for number, (start, case) in enumerate(zip(starts, cases, strict=True)):
        switch.add_case(_INTEGER(number), start)
        builder.position_at_end(start)
        ends.append((case() or (), builder.block))
        builder.branch(after)
    builder.position_at_end(after)
    results = [Lanes(builder, builder.phi(_VECTOR)) for _ in ends[0][0]]
    for values, block in ends:
        for result, value in zip(results, values, strict=True):
            result.code.add_incoming(_code(value), block)
    return results


def compile_function(function: Callable[..., None], kinds: str) -> Callable[..., None]:
    """Machine code that runs without the GIL, for float arrays (f), int64 arrays (i) and integers (n)."""
    layouts = {"f": _VECTOR.as_pointer(), "i": _INTEGER.as_pointer(), "n": _INTEGER}
    module = ir.Module()
    entry = ir.Function(module, ir.FunctionType(ir.VoidType(), [layouts[kind] for kind in kinds]), "entry")
    # Otherwise spilled vectors straddle cache lines.
    entry.attributes.alignstack = 64
    builder = ir.IRBuilder(entry.append_basic_block())
    function(
        *(
            (Lanes if kind == "n" else Memory)(builder, code)
            for kind, code in zip(kinds, entry.args, strict=True)
        )
    )
    builder.ret_void()

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), opt=2, jit=True
    )
    engine = binding.create_mcjit_compiler(
        binding.parse_assembly(str(module), binding.create_context()), machine
    )
    engine.finalize_object()
    arrays = {"f": np.float64, "i": np.int64}
    types = (
        np.ctypeslib.ndpointer(arrays[kind], flags="C") if kind in arrays else ctypes.c_int64
        for kind in kinds
    )
    compiled: Any = ctypes.CFUNCTYPE(None, *types)(engine.get_function_address("entry"))
    compiled.engine = engine  # It owns the code.
    return compiled


def new_rows(count: int) -> Array:
    """Zeroed rows of WIDTH floats, aligned to cache lines."""
    buffer = np.zeros((count + 1) * WIDTH)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + count * WIDTH].reshape(count, WIDTH)


def _is_zero(value: Value) -> bool:
    return isinstance(value, int) and value == 0


@lru_cache(typed=True)
def _constant(number: float) -> Any:
    return _VECTOR([_DOUBLE(float(number))] * WIDTH)


def _code(value: Value) -> Any:
    return value.code if isinstance(value, Lanes) else _constant(value)
