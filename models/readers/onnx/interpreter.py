"""Run an ONNX graph on constants and traced tensors."""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from functools import cache, partial
from math import inf
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...errors import InputError
from ..faults import shortened
from .arithmetic import ACTIVATIONS, ARITHMETIC, activate
from .file import describe, operator
from .folding import fold, is_standard, output_shapes
from .layers import ALONE, Port, before_update
from .moves import MEASURES, MOVES
from .protos import FunctionProto, GraphProto, ModelProto, NodeProto, attributes, to_array
from .tensors import Trace, Unknown, Unsupported, is_constant, is_traced
from .terms import Term

MAX_WORK = 2_000_000
"""Nodes run in one pass, where a node on large tensors counts once for each thousand elements."""

_TRACED = {*MOVES, *MEASURES, *ARITHMETIC, *ACTIVATIONS}

Scope: TypeAlias = MutableMapping[str, Any]
Recurrence: TypeAlias = Callable[["Interpreter", NodeProto, Scope], list[Any]]

MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
    AssertionError,
)
"""What NumPy, protobuf and ONNX raise on inconsistent shapes, types and names."""


class Record(NamedTuple):
    """One run of a node on values that depend on the data."""

    node: NodeProto
    inputs: list[Any]
    results: list[Any]


class Interpreter:
    """What the graph cannot express becomes an opaque value, which matters only if a state depends on it."""

    reads_states = True
    """False if only constants and shapes are wanted."""

    def __init__(
        self, model: ModelProto, recurrences: Mapping[str, Recurrence], samples: int = 1, steps: float = inf
    ) -> None:
        self.trace = Trace()
        self.recurrences = recurrences
        self.samples, self.steps = samples, steps
        self.opsets = {"" if o.domain == "ai.onnx" else o.domain: o.version for o in model.opset_import}
        self.functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self.ports: list[Port] = []
        """The states of the recurrent nodes."""
        self.passed: set[Term] = set()
        """The terms of the graph's inputs that hand in a state."""
        self.stepping = False
        """Whether the nodes are part of one step, so that a recurrent node is a plain function."""
        self.records: list[Record] = []
        """Those in functions and branches too, but no recurrent node."""
        self.work = 0
        self.visited: set[str] = set()
        self.sound = 0
        """The values computed before the first opaque one: how well the assumed axes fit."""
        self.clashed = False
        """Whether shapes did not agree, as when a file declares a dynamic batch but needs a batch of one."""
        self.ran_out = False
        """Whether a slice of the data was empty, as after a washout that is longer than the sequence."""

    def run(self, graph: GraphProto, scope: Scope) -> list[Any]:
        self.store(graph, scope)
        self.run_nodes(graph.node, scope)
        return [scope[output.name] for output in graph.output]

    def store(self, graph: GraphProto, scope: Scope) -> None:
        scope.update({tensor.name: to_array(tensor) for tensor in graph.initializer})

    def run_nodes(self, nodes: Iterable[NodeProto], scope: Scope) -> None:
        for node in nodes:
            results = self.execute(node, scope)
            for index, name in enumerate(node.output):
                scope[name] = results[index] if index < len(results) else _not_read(node)
            self.work += 1 + sum(tensor.size for tensor in tensors_in(results)) // 1000
            self.visited.update(node.output)
            self.sound = self.sound if self.trace.terms.spoiled else len(self.visited)
            self.ran_out |= any(is_traced(value) and not value.size for value in results)
            if self.work > MAX_WORK:
                raise InputError(
                    "Its graph takes too long to follow. Export it with a short or dynamic sequence."
                )

    def execute(self, node: NodeProto, scope: Scope) -> list[Any]:
        try:
            return self._execute(node, scope)
        except InputError:
            raise
        except MALFORMED as error:
            self.clashed = True
            raise InputError(
                f"Cannot follow {describe(node)} ({shortened(f'{type(error).__name__}: {error}', 120)}). "
                "The file is damaged or its shapes do not agree. Export it again."
            ) from None

    def _execute(self, node: NodeProto, scope: Scope) -> list[Any]:
        name = operator(node)
        inputs = [scope[source] if source else None for source in node.input]
        self.trace.place = describe(node)
        if name in self.recurrences:
            return self.recurrences[name](self, node, scope)
        if function := self.functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, node, inputs)
        if name == "If":
            return self._branch(node, inputs[0], scope)
        require_known(node)
        if name in ("CumSum", "CumProd") and not is_constant(inputs[0]):
            raise InputError(
                f"It keeps a running sum in {describe(node)}. That is an integrator, which never forgets, "
                f"so the whole model is not δISS. {ALONE}"
            )
        results = self._apply(name, node, list(inputs))
        if not all(map(is_constant, results)) or any(map(is_traced, tensors_in(results))):
            self.records.append(Record(node, inputs, results))
        return results

    def _apply(self, name: str, node: NodeProto, inputs: list[Any]) -> list[Any]:
        if unknown := next((value for value in inputs if isinstance(value, Unknown)), None):
            return [Unknown(unknown.reason) for _ in node.output]
        try:
            return self._compute(name, node, inputs)
        except Unsupported as error:
            reason = next(
                filter(None, map(self.trace.fault, tensors_in(inputs))), f"{describe(node)} {error}"
            )
            return self.opaque(node, inputs, reason)

    def opaque(self, node: NodeProto, inputs: list[Any], reason: str) -> list[Any]:
        self.trace.terms.spoiled = True
        shapes = output_shapes(node, inputs, self.opsets)
        return [Unknown(reason) if shape is None else self.trace.opaque(reason, shape) for shape in shapes]

    def _compute(self, name: str, node: NodeProto, inputs: list[Any]) -> list[Any]:
        if name in MEASURES:
            return [MEASURES[name](*inputs, **settings(node, MEASURES[name]))]
        if name in MOVES and not (name == "Where" and is_traced(inputs[0])):
            return self._move(name, node, inputs)
        if not any(map(is_traced, tensors_in(inputs))):
            return [np.asarray(result) for result in fold(node, inputs, self.opsets)]
        if name in ACTIVATIONS:
            nonlinearity = ACTIVATIONS[name](**settings(node, ACTIVATIONS[name]))
            return [activate(self.trace, nonlinearity, *inputs)]
        if name == "BatchNormalization" and any(node.output[1:]):
            raise Unsupported("uses the batch's statistics, because the model was exported in training mode")
        if name in ARITHMETIC:
            return [ARITHMETIC[name](self.trace, *inputs, **settings(node, ARITHMETIC[name]))]
        raise Unsupported("is not an affine map, a product or an activation that can be bounded")

    def _move(self, name: str, node: NodeProto, inputs: list[Any]) -> list[Any]:
        function, moved = MOVES[name]
        options = settings(node, function)
        if name == "Split":
            function = partial(function, num_outputs=len(node.output))
        traced = [i for i, value in enumerate(inputs) if any(map(is_traced, tensors_in([value])))]
        if not set(traced) <= set(range(len(inputs))[moved]):
            raise Unsupported("chooses elements by the data")
        if traced and name == "Concat":
            delayed = before_update(self.trace, self.ports, inputs, **options)
            if delayed is not None:
                return [delayed]
        if traced:
            lift = self.trace.lift
            inputs[moved] = [list(map(lift, v)) if isinstance(v, list) else lift(v) for v in inputs[moved]]
        result = function(*inputs, **options)
        results = result if isinstance(result, tuple) else [result]
        return [value if isinstance(value, list) else np.asarray(value) for value in results]

    def _branch(self, node: NodeProto, condition: Any, scope: Scope) -> list[Any]:
        if not is_constant(condition):
            raise InputError(f"It switches on the data in {describe(node)}, which no bound covers. {ALONE}")
        return self.run(attributes(node)["then_branch" if condition else "else_branch"], ChainMap({}, scope))

    def _call(self, function: FunctionProto, node: NodeProto, inputs: list[Any]) -> list[Any]:
        given = {a.name: a for a in (*function.attribute_proto, *node.attribute)}
        body = []
        for template in function.node:
            inner = NodeProto()
            inner.CopyFrom(template)
            inner.name = f"{node.name}/{template.name or template.op_type}"
            del inner.attribute[:]
            for attribute in template.attribute:
                if not attribute.ref_attr_name or attribute.ref_attr_name in given:
                    copy = inner.attribute.add()
                    copy.CopyFrom(given.get(attribute.ref_attr_name, attribute))
                    copy.name = attribute.name
            body.append(inner)
        scope = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        self.run_nodes(body, scope)
        return [scope[name] for name in function.output]


def require_known(node: NodeProto) -> None:
    if not (operator(node) in _TRACED or is_standard(node)):
        raise InputError(
            f"Cannot tell what {describe(node)} does: it is not a standard operator. Export the model "
            f"without quantisation, graph optimisation or custom operators. {ALONE}"
        )


def _not_read(node: NodeProto) -> Unknown:
    return Unknown(f"{describe(node)} has an output that is not read")


def tensors_in(values: Iterable[Any]) -> list[np.ndarray]:
    """The tensors among some values, which may be sequences of tensors."""
    parts = [part for value in values for part in (value if isinstance(value, list) else [value])]
    return [part for part in parts if isinstance(part, np.ndarray)]


def settings(node: NodeProto, function: Callable[..., Any], without: Iterable[str] = ()) -> dict[str, Any]:
    """A node's attributes, each of which `function` must take."""
    given = attributes(node)
    for name in sorted(given.keys() - _parameters(function).difference(without)):
        raise InputError(
            f"The attribute {name!r} of {describe(node)} is not supported. "
            "Export the model again with a standard exporter and opset 13 or later."
        )
    return given


@cache
def _parameters(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)
