"""Write one step of a model as C99 that needs only <math.h>. `certify.export` is the door for it."""

import json
import re
import textwrap
from collections.abc import Iterator
from math import isfinite

import numpy as np

from ..box import Array
from ..functions import Function
from ..graph import Activation, Affine, Blend, Model, Product, Signal


def c_name(stem: str) -> str:
    """The prefix of every public name, made from the file's."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", stem)
    return name if name[:1].isalpha() else f"model_{name}"


def to_c_header(model: Model, name: str) -> str:
    macro, limits = name.upper(), model.info.input_range
    timing = "u acts on the y of the same call" if model.feedthrough else "y is read before the update"
    facts = [
        f"Inputs: {_quoted(model.input_names)}",
        f"Outputs: {_quoted(model.output_names)}",
        f"Timing: {timing}",
    ]
    facts += [] if limits is None else [f"Certified input range, which the caller must keep to: {limits}"]
    facts += [] if model.info.sample_time is None else [f"Sample time: {model.info.sample_time:g}"]
    lines = "\n * ".join(facts)
    return f"""\
/* One step of a recurrent model, written by rnncert.
 * {lines}
 */
#ifndef {macro}_STEP_H
#define {macro}_STEP_H

#define {macro}_STATES {model.state_size}
#define {macro}_INPUTS {model.input_size}
#define {macro}_OUTPUTS {model.output_size}

/* Define {macro}_SINGLE to compute in float. The weights are exact in both types. */
#ifdef {macro}_SINGLE
typedef float {name}_real;
#else
typedef double {name}_real;
#endif

#ifdef __cplusplus
extern "C" {{
#endif

/* Set x to the model's initial state. */
void {name}_init({name}_real *x);
/* Advance x by one sample under u, and write that sample's output to y. */
void {name}_step({name}_real *x, const {name}_real *u, {name}_real *y);

#ifdef __cplusplus
}}
#endif
#endif
"""


def to_c(model: Model, name: str) -> str:
    """The source file, for float32 weights. It repeats the header, so that it compiles on its own."""
    writer = _Writer(model)
    body = [line for signal in range(len(model.nodes)) for line in writer.statements(signal)]
    body.append(_loop(model.output_size, f"y[i] = s{model.require_output()}[i];"))
    for block, place in zip(model.states, model.state_slices, strict=True):
        body.append(_loop(len(block.initial), f"x[{place.start} + i] = s{block.next}[i];"))
    start = writer.table(model.initial_state)
    tables, statements = "\n".join(writer.tables), textwrap.indent("\n".join(body), "    ")
    return f"""\
{to_c_header(model, name)}
#include <math.h>

typedef {name}_real real;
#ifdef {name.upper()}_SINGLE
#define MATH(function) function##f
#else
#define MATH(function) function
#endif

{tables}

void {name}_init(real *x)
{{
    {_loop(model.state_size, f"x[i] = {start}[i];")}
}}

void {name}_step(real *x, const real *u, real *y)
{{
{statements}
}}
"""


class _Writer:
    """Signal k is the array s<k>. States and inputs are copied first, so that x, u and y may overlap."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.tables: list[str] = []
        self.origins = {0: "u[i]"}
        for block, place in zip(model.states, model.state_slices, strict=True):
            self.origins[block.signal] = f"x[{place.start} + i]"

    def table(self, values: Array) -> str:
        name = f"table{len(self.tables)}"
        numbers = list(map(_number, values.ravel().tolist()))
        lines = ",\n    ".join(", ".join(numbers[start : start + 6]) for start in range(0, len(numbers), 6))
        self.tables.append(f"static const float {name}[] = {{\n    {lines}\n}};")
        return name

    def statements(self, signal: Signal) -> Iterator[str]:
        node, own = self.model.nodes[signal], f"s{signal}[i]"
        yield f"real s{signal}[{node.size}];"
        match node:
            case Affine():
                yield _loop(node.size, f"{own} = {self.table(node.bias) + '[i]' if node.bias.any() else 0};")
                for weight, source in zip(node.weights, node.sources, strict=True):
                    yield self._accumulation(own, weight, source)
            case Activation():
                yield _loop(node.size, f"{own} = {_expression(node.function, f's{node.source}[i]')};")
            case Product():
                yield _loop(node.size, f"{own} = s{node.left}[i] * s{node.right}[i];")
            case Blend():
                gate, kept, fresh = _expression(node.function, f"s{node.gate}[i]"), node.kept, node.fresh
                yield _loop(node.size, f"{own} = s{fresh}[i] + ({gate}) * (s{kept}[i] - s{fresh}[i]);")
            case _:
                yield _loop(node.size, f"{own} = {self.origins[signal]};") + f" (void)s{signal};"

    def _accumulation(self, own: str, weight: Array, source: Signal) -> str:
        rows, columns = weight.shape
        if rows == columns and np.count_nonzero(weight) == np.count_nonzero(weight.diagonal()):
            factor = "" if (weight.diagonal() == 1).all() else f"{self.table(weight.diagonal())}[i] * "
            return _loop(rows, f"{own} += {factor}s{source}[i];")
        # Column by column, no sum waits for the one before, and compilers can vectorise the inner loop.
        column = _loop(rows, f"{own} += {self.table(weight.T)}[{rows}L * j + i] * s{source}[j];")
        return f"for (int j = 0; j < {columns}; ++j) {column}"


def _expression(function: Function, a: str) -> str:
    match function.kind:
        case "sigmoid":
            return f"0.5f + 0.5f * MATH(tanh)(0.5f * {a})"
        case "tanh":
            return f"MATH(tanh)({a})"
        case "softsign":
            return f"{a} / (1 + MATH(fabs)({a}))"
        case "elu":
            return f"{a} > 0 ? {a} : MATH(expm1)({a})"
        case "clip":
            # Comparisons pass a NaN on, where fmin and fmax would hide it.
            ends = [
                (sign, _number(end))
                for sign, end in (("<", function.low), (">", function.high))
                if isfinite(end)
            ]
            return "".join(f"{a} {sign} {end} ? {end} : " for sign, end in ends) + a


def _loop(count: int, statement: str) -> str:
    return f"for (int i = 0; i < {count}; ++i) {{ {statement} }}"


def _number(value: float) -> str:
    """Hexadecimal, since C reads only those constants exactly."""
    return float(value).hex().replace("0000000p", "p") + "f"


def _quoted(names: tuple[str, ...]) -> str:
    """Users' names, escaped so that they cannot end the comment or form a trigraph."""
    return re.sub(r"[*?]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(names))
