"""The functions that a TorchScript program may call, each as a layer of a network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import operations
from ..network import Network
from ..operations import Operation
from . import notes
from .recurrent import recurrent_layer
from .script_values import LAST_STEP, FinalState, Flow, Opaque, Passed, Unreadable
from .stock import activation

_METADATA = {"size", "dim", "len", "NumToTensor", "int", "Int", "device", "dtype", "layout"}
_ZEROS = {"zeros", "zeros_like", "new_zeros"}
_UNCHANGED = {"contiguous", "detach"}
_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
_SETTINGS = {"leaky_relu": 1, "elu": 1, "hardtanh": 2}
_MEMORYLESS = {
    *("softmax", "log_softmax", "layer_norm", "gelu", "softplus", "selu", "mish", "exp", "log", "sqrt"),
    *("view", "reshape", "flatten", "mean", "sum", "transpose", "permute", "slice", "select", "conv1d"),
    *("batch_norm", "embedding", "unsqueeze", "matmul", "bmm", "pow", "clamp", "abs", "reciprocal"),
}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_FLOAT_TYPES = (6, 7)  # torch's numbers for float32 and float64.
_RECURRENT = {"lstm": None, "gru": None, "rnn_tanh": "tanh", "rnn_relu": "relu"}
_WHOLE_AXIS = 2**63 - 1
_DROPOUT = "has dropout switched on (call eval() before tracing)"
_WIDTH = "The file does not state the size of its input. It is taken to be that of the first layer's."


def _is_constant(value: object) -> bool:
    return isinstance(value, int | float | np.ndarray)


def _keeps_values(targets: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    """Whether a call of `to` names only a device or a floating-point type, and asks for no copy."""
    return all(
        target is None
        or target is False
        or target is Opaque.METADATA
        or (isinstance(target, int) and target in _FLOAT_TYPES)
        for target in [*targets, keywords.get("dtype"), keywords.get("copy")]
    )


def flattened(value: Any) -> list[Any]:
    return (
        [leaf for item in value for leaf in flattened(item)] if isinstance(value, list | tuple) else [value]
    )


class Functions:
    def __init__(self) -> None:
        self.network = Network()
        self.owner = ""
        """The module whose method is being read."""
        self.carried: list[tuple[Passed, tuple[int, bool]]] = []
        """Each state that the caller passes in, with its layer and whether it is h."""
        self.time_axes: dict[tuple, int] = {}
        """Where time lies after each series of moves, as the first recurrent layer has it."""

    def emit(self, operation: Operation, *sources: Flow) -> Flow:
        if len({source.last_step for source in sources}) > 1:
            raise Unreadable("joins one time step with a whole sequence")
        if len({source.moves for source in sources}) > 1:
            raise Unreadable("joins signals whose axes may differ")
        layer = self.network.add(self.owner or "forward", operation, *(source.layer for source in sources))
        return Flow(layer, any(source.after_recurrence for source in sources), sources[0].moves)

    def call(self, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], functional: bool) -> Any:
        """`functional` for torch.nn.functional, whose activations end in the argument `inplace`."""
        first = arguments[0] if arguments else None
        if name == "requires_grad_":
            return first
        in_place = name.endswith("_") and not name.endswith("__")
        if in_place or (functional and activation(name) and arguments[-1] is True):
            if not isinstance(first, Flow) or first.sliced:
                raise Unreadable(f"calls {name} in place on a slice or a constant")
            first.layer = self._pure(name.removesuffix("_"), arguments, keywords, functional).layer
            return first
        return self._pure(name, arguments, keywords, functional)

    def _pure(
        self, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], functional: bool
    ) -> Any:
        first, *rest = arguments or [None]
        if name in _METADATA or name in _ZEROS:
            return Opaque.METADATA if name in _METADATA else Opaque.ZEROS
        if name in ("__is__", "__isnot__") and rest == [None]:
            return (first is None) == (name == "__is__")
        if name in _COMPARISONS and first is Opaque.METADATA:
            return Opaque.METADATA
        if name == "unchecked_cast":
            return rest[0]
        if name in _RECURRENT:
            return self._traced_recurrence(name, arguments)
        if name in _ARITHMETIC and len(rest) == 1 and keywords in ({}, {"alpha": 1}):
            return self._arithmetic(name, first, rest[0])
        if name == "rsub" and len(rest) == 1 and not keywords:
            return self._arithmetic("sub", rest[0], first)
        if name == "cat" and rest and all(isinstance(i, Flow) and rest[0] in i.feature_axes for i in first):
            return self.emit(operations.CONCATENATION, *first)
        if isinstance(first, FinalState):
            return self._final_state(name, first, rest)
        if isinstance(first, Flow):
            return self._of_signal(name, first, rest, keywords, functional)
        if isinstance(first, Passed | Opaque) and name in ("to", "contiguous", "detach", "clone"):
            return first
        raise Unreadable(f"calls {name}")

    def _of_signal(
        self, name: str, flow: Flow, rest: list[Any], keywords: Mapping[str, Any], functional: bool
    ) -> Flow:
        others = [item for item in flattened(rest) if isinstance(item, Flow)]
        if name == "dropout":
            if rest[1] and rest[0]:
                raise Unreadable(_DROPOUT)
            return flow
        if name == "linear" and not others:
            return self.emit(operations.dense(rest[0], rest[1] if len(rest) > 1 else None), flow)
        if name == "clone":
            return replace(flow, sliced=False)
        if name in _UNCHANGED:
            return flow
        if name == "to" and _keeps_values(rest, keywords):
            flow.sliced = True  # Whether the result shares its memory depends on the caller's type.
            return flow
        if name == "neg":
            return self.emit(operations.scaler(name, -1.0, 0.0), flow)
        if view := self._view(name, flow, rest):
            flow.sliced |= view is not flow
            return view
        if name == "clamp" and len(rest) == 2 and all(isinstance(bound, int | float) for bound in rest):
            name = "hardtanh"
        count = _SETTINGS.get(name, 0)
        plain = not keywords and activation(name) and (functional or all(x == 1 for x in rest[count:]))
        if plain and (function := activation(name, *map(float, rest[:count]))):
            return self.emit(operations.pointwise(name, function), flow)
        if name in _MEMORYLESS:
            flow.sliced = True
            return replace(self.emit(Operation(name), flow, *others), sliced=True)
        raise Unreadable(f"calls {name}")

    def _view(self, name: str, flow: Flow, rest: list[Any]) -> Flow | None:
        """None unless the call moves axes or takes a part in a way that we follow."""
        if name == "squeeze" and all(isinstance(axis, int) for axis in rest):
            return flow.moved(name, *rest)
        if name == "unsqueeze" and rest in ([0], [1]):
            return flow.moved(name, *rest)
        if name == "unsqueeze" and rest in ([-1], [2]) and not (flow.after_recurrence and flow.feature_axes):
            return self.emit(replace(operations.unchanged("one signal"), input_size=1), flow).moved(name, -1)
        if (name, rest) in [("transpose", [0, 1]), ("transpose", [1, 0]), ("permute", [[1, 0, 2]])]:
            return flow.moved("transpose") if 2 in flow.feature_axes else None
        if name == "slice":
            axis, start, end, step = [*rest, *[0, None, None, 1][len(rest) :]]
            if start in (0, None) and end in (None, _WHOLE_AXIS) and step == 1:
                return flow
            if axis in flow.feature_axes and not any(isinstance(n, Opaque) for n in (start, end, step)):
                if not any(layer.operation.input_size for layer in self.network.layers):
                    self.network.assumptions.append(_WIDTH)
                return replace(self.emit(operations.selection(slice(start, end, step)), flow), sliced=True)
        if name == "select" and rest in ([0, -1], [1, -1]) and flow.moves in self.time_axes:
            if rest[0] != self.time_axes[flow.moves]:
                raise Unreadable("takes the last sample of the batch, not the last step (see batch_first)")
            self.network.assumptions.append(notes.LAST_STEP)
            return replace(flow, moves=(LAST_STEP,), sliced=True)
        return None

    def _arithmetic(self, name: str, left: Any, right: Any) -> Any:
        if _is_constant(left) and _is_constant(right):
            with np.errstate(all="ignore"):
                return _ARITHMETIC[name](left, right)
        if isinstance(left, Flow) and isinstance(right, Flow):
            sums = {"add": operations.weighted_sum(name, 1, 1), "sub": operations.weighted_sum(name, 1, -1)}
            return self.emit({"mul": operations.PRODUCT, **sums}.get(name, Operation(name)), left, right)
        flow, constant = (left, right) if isinstance(left, Flow) else (right, left)
        if not (isinstance(flow, Flow) and _is_constant(constant)):
            if Opaque.METADATA in (left, right) and not isinstance(flow, Flow | Passed | FinalState):
                return Opaque.METADATA
            raise Unreadable(f"calls {name} on a state or a size")
        values = operations.weights(constant)
        if values.size != (values.shape or (1,))[-1] or (name == "div" and flow is right):
            return self.emit(Operation(name), flow)
        if name == "div":
            return self.emit(operations.standardiser(name, 0.0, values), flow)
        subtraction = (1.0, -values) if flow is left else (-1.0, values)
        factor, offset = {"add": (1.0, values), "sub": subtraction, "mul": (values, 0.0)}[name]
        return self.emit(operations.scaler(name, factor, offset), flow)

    def _final_state(self, name: str, state: FinalState, rest: list[Any]) -> Any:
        if name in ("detach", "contiguous", "clone"):
            return state
        top = name == "select" and rest in ([0, -1], [0, state.depth - 1])
        flat = name == "squeeze" or (name in ("view", "reshape") and rest == [[-1, state.size]])
        if state.is_output and (top or (flat and state.depth == 1)):
            self.network.assumptions.append(notes.LAST_STEP)
            return Flow(state.layer, after_recurrence=True, moves=(LAST_STEP,), sliced=True)
        raise Unreadable(f"calls {name} on a final state")

    def _traced_recurrence(self, name: str, arguments: Sequence[Any]) -> Any:
        """torch.lstm(input, state, weights, biased, layers, dropout, training, two-way, batch_first)."""
        source, state, arrays, biased, depth, dropout, training, bidirectional, batch_first = arguments
        if dropout and training:
            raise Unreadable(_DROPOUT)
        directions = ["", "_reverse"][: 1 + bidirectional]
        keys = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * biased, "weight_hr"]
        keys = keys[: len(arrays) // depth // len(directions)]
        names = [f"{key}_l{index}{way}" for index in range(depth) for way in directions for key in keys]
        tensors = dict(zip(names, arrays, strict=True))
        return self.recurrence(name.upper(), tensors, _RECURRENT[name], source, state, batch_first)

    def recurrence(
        self,
        kind: str,
        tensors: Mapping[str, Any],
        nonlinearity: str | None,
        source: Any,
        state: Any,
        batch_first: bool,
    ) -> Any:
        """A cell gives h or (h, c). A layer gives its output and then the same."""
        name, is_lstm, is_cell = self.owner or kind.lower(), "LSTM" in kind, "Cell" in kind
        blocks = [state[0], state[1]] if is_lstm and isinstance(state, Passed) else flattened(state)
        if not isinstance(source, Flow) or source.last_step:
            raise Unreadable(f'gives "{name}" something other than a signal over time')
        if name in self.network.parts:
            raise Unreadable(f'calls "{name}" more than once')
        if not is_cell:
            self._place_time(name, source, int(batch_first))
        passed = all(isinstance(block, Passed) for block in blocks)
        if not passed and (is_cell or not all(block is None or block is Opaque.ZEROS for block in blocks)):
            raise Unreadable(f'sets the state of "{name}" itself at every call')
        operation = replace(
            recurrent_layer(name, tensors, nonlinearity), notes=() if passed else (notes.RESET,)
        )
        layer = self.network.add(name, operation, source.layer)
        if passed:
            self.carried += [(block, (layer, index == 0)) for index, block in enumerate(blocks)]
        output, depth = Flow(layer, after_recurrence=True, moves=source.moves), len(operation.parts) or 1
        cell = [FinalState(layer, depth, is_output=False)] * is_lstm
        if is_cell:
            return (output, *cell) if is_lstm else output
        return (output, FinalState(layer, depth, is_output=True, size=operation.output_size), *cell)

    def _place_time(self, name: str, source: Flow, axis: int) -> None:
        if not self.time_axes:
            self.time_axes = {source.moves: axis, source.moved("transpose").moves: 1 - axis}
            if () in self.time_axes:
                self.network.assumptions.append(notes.time_axis(self.time_axes[()]))
        if self.time_axes.get(source.moves) != axis:
            raise Unreadable(f'may run "{name}" over another axis than the layer before (see batch_first)')
