"""A Numba type that holds one float64 for each of 16 cells, so that scalar-looking code is vector code.

Every operation is the correctly rounded IEEE one, lane by lane. A product and a sum may be fused,
which only removes a rounding. Nothing is reordered, and NaN and infinity keep their meaning.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import njit
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, lower_cast, models, register_model

from ...models.box import Array

WIDTH = 16
Lanes: TypeAlias = Any
Memory: TypeAlias = Any
"""A position in an array of lanes: `memory[i]` reads and writes, `memory + i` moves. Nothing is checked."""

inner: Callable[[Callable[..., Any]], Any] = njit(
    error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
)
"""Compile a function that only other compiled functions call."""

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(1), WIDTH)


def _declare(name: str, layout: Any) -> Any:
    kind = type(name, (types.Type,), {"__module__": __name__})
    globals()[name] = kind  # Numba's cache pickles types by name.
    register_model(kind)(lambda manager, instance: models.PrimitiveModel(manager, instance, layout))
    return kind(name)


_LANES = _declare("LanesType", _VECTOR)
_MASK = _declare("MaskType", _BITS)
_MEMORY = _declare("MemoryType", _VECTOR.as_pointer())
_RULES: dict[Any, list[Any]] = {}


def _define(function: Any, signature: Any, emit: Callable[..., Any]) -> None:
    """Let compiled code call `function`; `emit` takes the builder and the arguments."""
    if function not in _RULES:
        rules = _RULES[function] = []

        class Template(AbstractTemplate):
            key = function

            def generic(self, arguments: Any, keywords: Any) -> Any:
                return next((rule for rule in rules if _fits(rule.args, arguments)), None)

        infer_global(function)(Template)
    _RULES[function].append(signature)
    lower_builtin(function, *signature.args)(lambda context, builder, _, values: emit(builder, *values))


def _fits(formal: Any, actual: Any) -> bool:
    """Numbers stand for lanes, but only beside real lanes: arithmetic on numbers stays Numba's own."""
    return (
        len(formal) == len(actual)
        and (_LANES not in formal or any(kind in (_LANES, _MASK, _MEMORY) for kind in actual))
        and all(
            given == wanted
            or (wanted == _LANES and given == types.float64)
            or (wanted == types.int64 and isinstance(given, types.Integer))
            for wanted, given in zip(formal, actual, strict=True)
        )
    )


def _intrinsic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), values
        )

    return emit


def spread(number: float) -> Lanes:
    """The number in every lane."""


def select(condition: Any, chosen: Lanes, otherwise: Lanes) -> Lanes:
    """`chosen` in the lanes where the condition holds."""


def larger(first: Lanes, second: Lanes) -> Lanes:
    """The maximum, or `second` if either is NaN."""


def smaller(first: Lanes, second: Lanes) -> Lanes:
    """The minimum, or `second` if either is NaN."""


def sqrt(value: Lanes) -> Lanes:
    """The square root."""


def anywhere(condition: Any) -> Any:
    """Whether the condition holds in some lane."""


def memory_of(rows: Array) -> Memory:
    """The start of a C-contiguous array of shape (rows, WIDTH), which the caller keeps alive."""


def new_rows(count: int) -> Array:
    """Zeroed rows for `memory_of`, aligned to cache lines."""
    buffer = np.zeros(count * WIDTH + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + count * WIDTH].reshape(count, WIDTH)


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _extreme(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _store(builder: Any, memory: Any, index: Any, value: Any) -> Any:
    builder.store(value, builder.gep(memory, [index]), align=8)
    return ir.IntType(8).as_pointer()(None)


def _data(builder: Any, array: Any) -> Any:
    # The fields of a Numba array are: meminfo, parent, nitems, itemsize, data, shape, strides.
    return builder.bitcast(builder.extract_value(array, 4), _VECTOR.as_pointer())


lower_cast(types.float64, _LANES)(lambda context, builder, source, target, value: _spread(builder, value))
_PAIR = _LANES(_LANES, _LANES)
for _name, _operators in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv,),
}.items():
    for _operator in _operators:
        _define(_operator, _PAIR, lambda b, x, y, name=_name: getattr(b, name)(x, y, flags=("contract",)))
_define(operator.neg, _LANES(_LANES), lambda builder, value: builder.fneg(value))
_define(abs, _LANES(_LANES), _intrinsic("fabs"))
_define(sqrt, _LANES(_LANES), _intrinsic("sqrt"))
_define(larger, _PAIR, _extreme(">"))
_define(smaller, _PAIR, _extreme("<"))
_define(operator.lt, _MASK(_LANES, _LANES), lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define(operator.gt, _MASK(_LANES, _LANES), lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define(select, _LANES(_MASK, _LANES, _LANES), lambda builder, *values: builder.select(*values))
_define(
    anywhere,
    types.boolean(_MASK),
    lambda b, mask: b.icmp_unsigned("!=", b.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0)),
)
_define(spread, _LANES(types.float64), _spread)
_define(memory_of, _MEMORY(types.float64[:, ::1]), _data)
_define(operator.add, _MEMORY(_MEMORY, types.int64), lambda builder, at, index: builder.gep(at, [index]))
_define(operator.getitem, _LANES(_MEMORY, types.int64), lambda b, at, i: b.load(b.gep(at, [i]), align=8))
_define(operator.setitem, types.none(_MEMORY, types.int64, _LANES), _store)
