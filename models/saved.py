"""Save a model graph as JSON and load it again, bit for bit. No runtime runs it, so it is no export."""

import json
import os
from math import inf
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from .builder import GraphBuilder
from .errors import InputError
from .files import write_atomically
from .functions import ELU, SIGMOID, SOFTSIGN, TANH, Function, clip
from .graph import Activation, Affine, Blend, Model, ModelInfo, Node, State, operands
from .limits import MAX_NODES, MAX_WIDTH
from .metadata import Metadata

FORMAT = "rnncert model 1"

_SMOOTH = {function.kind: function for function in (SIGMOID, TANH, SOFTSIGN, ELU)}


class _Record(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    pass


class _Function(_Record, frozen=True):
    kind: Literal["sigmoid", "tanh", "clip", "softsign", "elu"]
    low: float | None = None
    high: float | None = None


class _State(_Record, frozen=True):
    op: Literal["state"] = "state"
    next: NonNegativeInt
    initial: list[float] = Field(max_length=MAX_WIDTH)


class _Affine(_Record, frozen=True):
    op: Literal["affine"] = "affine"
    sources: tuple[NonNegativeInt, ...]
    weights: list[list[list[float]]]
    bias: list[float] = Field(max_length=MAX_WIDTH)
    trainable: bool


class _Elementwise(_Record, frozen=True):
    op: Literal["activation", "product", "blend"]
    sources: tuple[NonNegativeInt, ...]
    function: _Function | None = None


class _Document(_Record, frozen=True):
    format: Literal["rnncert model 1"]
    input_size: int = Field(ge=1, le=MAX_WIDTH)
    nodes: list[Annotated[_State | _Affine | _Elementwise, Field(discriminator="op")]] = Field(
        max_length=MAX_NODES
    )
    """From node 1 on. Node 0 is the input."""
    output: NonNegativeInt | None
    metadata: Metadata
    assumptions: tuple[str, ...] = ()
    no_output_reason: str | None = None


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model to a JSON file that every command reads. It carries no certificate."""
    write_atomically(path, json.dumps(to_saved(model), separators=(",", ":")))


def to_saved(model: Model) -> dict[str, Any]:
    """The JSON document that `from_saved` reads."""
    blocks = {block.signal: block for block in model.states}
    document = _Document(
        format=FORMAT,
        input_size=model.input_size,
        nodes=[
            _State(next=blocks[signal].next, initial=blocks[signal].initial.tolist())
            if isinstance(node, State)
            else _record(node)
            for signal, node in enumerate(model.nodes[1:], start=1)
        ],
        output=model.output,
        metadata=Metadata.of(model),
        assumptions=model.info.assumptions,
        no_output_reason=model.info.no_output_reason,
    )
    return document.model_dump(mode="json")


def _record(node: Node) -> _Affine | _Elementwise:
    if isinstance(node, Affine):
        weights = [weight.tolist() for weight in node.weights]
        return _Affine(
            sources=node.sources, weights=weights, bias=node.bias.tolist(), trainable=node.trainable
        )
    function = None
    if isinstance(node, Activation | Blend):
        ends = (node.function.low, node.function.high)
        low, high = (end if node.function.kind == "clip" and abs(end) < inf else None for end in ends)
        function = _Function(kind=node.function.kind, low=low, high=high)
    return _Elementwise.model_validate(
        {"op": type(node).__name__.lower(), "sources": operands(node), "function": function}
    )


def is_saved(document: Any) -> bool:
    """Whether parsed JSON claims to come from `save`, of any version."""
    return isinstance(document, dict) and str(document.get("format")).startswith("rnncert model")


def from_saved(document: Any) -> Model:
    try:
        saved = _Document.model_validate(document)
        graph = GraphBuilder(saved.input_size)
        for record in saved.nodes:
            _append(graph, record)
        for signal, record in enumerate(saved.nodes, start=1):
            if isinstance(record, _State):
                graph.update(signal, record.next)
        info = ModelInfo(assumptions=saved.assumptions, no_output_reason=saved.no_output_reason)
        return saved.metadata.applied_to(graph.build(saved.output, info))
    except InputError:
        raise
    except ValidationError as error:
        fault = f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
    except (IndexError, ValueError):
        fault = "a node has the wrong operands"
    raise InputError(f"This saved model is damaged or from another version ({fault}). Save it again.")


def _append(graph: GraphBuilder, record: _State | _Affine | _Elementwise) -> None:
    match record:
        case _State():
            graph.state("cell", f"state{len(graph.states)}", len(record.initial), record.initial)
        case _Affine():
            terms = zip(record.weights, record.sources, strict=True)
            graph.affine(*terms, bias=record.bias, trainable=record.trainable)
        case _Elementwise(op="product", sources=(left, right)):
            graph.product(left, right)
        case _Elementwise(op="activation", sources=(source,), function=_Function() as function):
            graph.activation(_function(function), source)
        case _Elementwise(op="blend", sources=(gate, kept, fresh), function=_Function() as function) if (
            _function(function).is_gate and graph.size(gate) == graph.size(kept) == graph.size(fresh)
        ):
            graph.append(Blend(graph.size(gate), gate, _function(function), kept, fresh))
        case _:
            raise ValueError(record.op)


def _function(record: _Function) -> Function:
    if record.kind != "clip":
        return _SMOOTH[record.kind]
    function = clip(-inf if record.low is None else record.low, inf if record.high is None else record.high)
    if function.low >= function.high:
        raise ValueError(record)
    return function
