"""Follow the `forward` of a TorchScript archive on symbols. Its code is parsed, never executed."""

from __future__ import annotations

import ast
from typing import Any

from ...options import ReadOptions
from ..network import Network
from .pickles import Record
from .script_archive import Program, attributes_of, stock_kind, tensors_of
from .script_functions import Functions, flattened
from .script_values import FinalState, Flow, Name, Opaque, Passed, Unreadable
from .state_dict import bare_network

_MOST_EXPRESSIONS = 200_000
_FUNCTIONAL = "__torch__.torch.nn.functional."


def _only_raises(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Pass) or ast.unparse(statement).startswith("ops.prim.RaiseException(")


def script_network(program: Program, options: ReadOptions) -> Network:
    bare = bare_network(program.checkpoint(), options)
    try:
        network = _Reader(program).network()
    except Unreadable as reason:
        bare.assumptions = []
        bare.refusal = (
            f"Its forward {reason}, which is not followed in TorchScript. "
            "Export the model to ONNX, or pass the unscripted module in Python."
        )
        return bare
    network.parts = bare.parts | network.parts
    return network


class _Reader:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.functions = Functions()
        self.expressions = 0

    def network(self) -> Network:
        network, root = self.functions.network, self.program.root
        count = (
            2
            if self.program.is_scripted_layer(root)
            else len(self.program.method(root, "forward").args.args) - 1
        )
        arguments = [Flow(network.input()), *(Passed((index,)) for index in range(1, count))]
        results = flattened(self._invoke(root, "forward", arguments))
        signals = [result.layer for result in results if isinstance(result, Flow)]
        states = [result for result in results if isinstance(result, FinalState)]
        if len(signals) + len(states) < len(results):
            raise Unreadable("returns something that is neither a signal nor a state")
        carried = sorted(self.functions.carried, key=lambda entry: entry[0].position)
        taken = [block for _, block in carried]
        given = [(result.layer, getattr(result, "is_output", True)) for result in results]
        returned = any(given[start : start + len(taken)] == taken for start in range(len(given)))
        if not returned or len(dict(carried)) < len(carried):
            raise Unreadable("takes states, but does not return them unchanged and in the same order")
        # A cell's h is handed back beside the output, and is not one itself.
        network.outputs = [layer for layer in signals if (layer, True) not in taken] or signals[:1]
        network.outputs = network.outputs or [state.layer for state in states if state.is_output][:1]
        if not network.outputs:
            raise Unreadable("returns no signal")
        return network

    def _invoke(self, module: Record, name: str, arguments: list[Any]) -> Any:
        if "_hooks__ = " in self.program.source(module):
            raise Unreadable("has hooks")
        outer, self.functions.owner = self.functions.owner, self.program.names[id(module)]
        if self.program.is_scripted_layer(module) and name.startswith("forward"):
            kind, (source, state) = stock_kind(module) or "", [*arguments, None][:2]
            batch_first = "batch_first: Final[bool] = True" in self.program.source(module)
            tensors, nonlinearity = tensors_of(module), self.program.nonlinearity(module)
            result = self.functions.recurrence(kind, tensors, nonlinearity, source, state, batch_first)
            result = (result[0], result[1:]) if kind == "LSTM" else result
        else:
            method = self.program.method(module, name)
            names, defaults = [argument.arg for argument in method.args.args], method.args.defaults
            scope = {
                key: self._value(node, {}) for key, node in zip(names[::-1], defaults[::-1], strict=False)
            }
            result = self._block(method.body, scope | dict(zip(names, [module, *arguments], strict=False)))
        self.functions.owner = outer
        return result

    def _block(self, statements: list[ast.stmt], scope: dict[str, Any]) -> Any:
        """TorchScript returns only in the last statement of a method."""
        for statement in statements:
            match statement:
                case (
                    ast.Assign(targets=[target], value=value)
                    | ast.AnnAssign(target=target, value=ast.expr() as value)
                ):
                    self._bind(target, self._value(value, scope), scope)
                case ast.Expr(value=value):
                    self._value(value, scope)
                case ast.Return(value=ast.expr() as value):
                    return self._value(value, scope)
                case ast.If(test=test, body=body, orelse=otherwise):
                    condition = self._value(test, scope)
                    if condition is Opaque.METADATA and all(map(_only_raises, body + otherwise)):
                        continue  # A check of shapes.
                    if not isinstance(condition, bool):
                        raise Unreadable("branches on its data")
                    self._block(body if condition else otherwise, scope)
                case ast.Pass():
                    pass
                case _:
                    raise Unreadable(
                        "has a loop" if isinstance(statement, ast.For | ast.While) else "has a statement"
                    )
        return None

    def _bind(self, target: ast.expr, value: Any, scope: dict[str, Any]) -> None:
        if isinstance(target, ast.Name):
            scope[target.id] = value
        elif isinstance(target, ast.Tuple) and isinstance(value, tuple | list | Passed):
            items = [value[i] for i in range(len(target.elts))] if isinstance(value, Passed) else value
            for inner, item in zip(target.elts, items, strict=True):
                self._bind(inner, item, scope)
        elif isinstance(target, ast.Tuple) and value is Opaque.METADATA:
            for inner in target.elts:
                self._bind(inner, value, scope)
        else:
            raise Unreadable(f"assigns to {ast.unparse(target)}")

    def _value(self, node: ast.expr, scope: dict[str, Any]) -> Any:
        self.expressions += 1
        if self.expressions > _MOST_EXPRESSIONS:
            raise Unreadable("is very long")
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return -number
            case ast.Name(id=name):
                return scope.get(name, Name(name))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self._value(item, scope) for item in items]
            case (
                ast.Attribute(value=owner, attr=name)
                | ast.Call(func=ast.Name(id="getattr"), args=[owner, ast.Constant(value=str() as name)])
            ):
                return self._attribute(self._value(owner, scope), name)
            case ast.Subscript(value=owner, slice=position):
                items, index = self._value(owner, scope), self._value(position, scope)
                if isinstance(items, list | tuple | Passed) and isinstance(index, int):
                    return items[index]
                if isinstance(items, Name) or items is Opaque.METADATA:  # Optional[Tensor], or x.shape[0].
                    return items
            case ast.Call():
                return self._call(node, scope)
        raise Unreadable(f"computes {ast.unparse(node)[:40]}")

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Name):
            is_constant = owner.path == "CONSTANTS"
            return self.program.constants[int(name[1:])] if is_constant else Name(f"{owner.path}.{name}")
        if not isinstance(owner, Record) or name not in attributes_of(owner):
            raise Unreadable(f"reads the attribute {name}")
        return False if name == "training" else attributes_of(owner)[name]

    def _call(self, node: ast.Call, scope: dict[str, Any]) -> Any:
        arguments = [self._value(argument, scope) for argument in node.args]
        keywords = {keyword.arg or "": self._value(keyword.value, scope) for keyword in node.keywords}
        if isinstance(node.func, ast.Attribute):
            owner = self._value(node.func.value, scope)
            if isinstance(owner, Record) and not keywords:
                return self._invoke(owner, node.func.attr, arguments)
            function = self._attribute(owner, node.func.attr)
        else:
            function = self._value(node.func, scope)
        path = function.path if isinstance(function, Name) else "a computed function"
        if path == "annotate":
            return arguments[1]
        if "." in path and not path.startswith((_FUNCTIONAL, "torch.", "ops.prim.")):
            raise Unreadable(f"calls {path}")
        return self.functions.call(path.rpartition(".")[2], arguments, keywords, path.startswith(_FUNCTIONAL))
