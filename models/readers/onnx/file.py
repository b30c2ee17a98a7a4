"""Parse an ONNX file within the stated limits, and walk its graph."""

from collections.abc import Iterable, Iterator
from math import prod
from pathlib import Path

from google.protobuf.message import DecodeError

from ...errors import InputError
from ...limits import MAX_MODEL_BYTES, MAX_NODES, require_at_most, require_file, require_size
from .protos import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, to_dtype

AGAIN = "Export or copy it again."


def open_model(path: Path) -> ModelProto:
    require_file(path, MAX_MODEL_BYTES)
    return parse_model(path.read_bytes(), path.parent)


def parse_model(contents: bytes, folder: Path | None = None) -> ModelProto:
    """The model with its external data loaded, which must lie within `folder`."""
    try:
        model = ModelProto.FromString(contents)
    except DecodeError as error:
        raise InputError(f"This is not an ONNX model, or it is cut short. {AGAIN}") from error
    if not (model.graph.node and model.graph.output and model.opset_import):
        raise InputError(
            f"This is not an ONNX model, or it is cut short: it holds no complete graph. {AGAIN}"
        )
    nodes = list(all_nodes(model.graph.node))
    nodes += [node for function in model.functions for node in all_nodes(function.node)]
    require_at_most(len(nodes), MAX_NODES, "nodes")
    graphs = [model.graph, *(graph for node in nodes for graph in subgraphs(node))]
    if any(graph.sparse_initializer for graph in graphs):
        raise InputError("It stores sparse tensors, which are not read. Export it with dense weights.")
    tensors = [tensor for graph in graphs for tensor in graph.initializer]
    tensors += [a.t for node in nodes for a in node.attribute if a.HasField("t")]
    size = len(contents)
    for tensor in tensors:
        if tensor.data_location == TensorProto.EXTERNAL:
            size += _load_external(tensor, folder, size)
    prune(model.graph)
    return model


def _load_external(tensor: TensorProto, folder: Path | None, size_so_far: int) -> int:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    if folder is None or not (folder / location).resolve().is_relative_to(folder.resolve()):
        raise InputError(
            f"The tensor {tensor.name!r} is stored at {location!r}, outside the model's folder. "
            "Save the model with its data in the same folder, or in one file."
        )
    length = prod(tensor.dims) * to_dtype(tensor.data_type).itemsize
    require_size(size_so_far + abs(length), MAX_MODEL_BYTES, "The model with its external data")
    data = b""
    if (folder / location).is_file():
        with (folder / location).open("rb") as file:
            file.seek(int(entries.get("offset", 0)))
            data = file.read(abs(length))
    if len(data) != length or int(entries.get("length", length)) != length:
        raise InputError(
            f"Its weights are in {location!r}, which is missing or cut short. Copy it beside the model."
        )
    tensor.raw_data = data
    tensor.data_location = TensorProto.DEFAULT
    del tensor.external_data[:]
    return length


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def names_read(node: NodeProto) -> list[str]:
    """A node's inputs, and the values that its subgraphs take from outside."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read(inner)] + [o.name for o in graph.output]
        names += [name for name in read if name not in own]
    return names


def prune(graph: GraphProto) -> None:
    """Remove the nodes that no output depends on."""
    needed = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if needed.intersection(node.output):
            for inner in subgraphs(node):
                prune(inner)
            needed.update(names_read(node))
        else:
            del graph.node[index]


def graph_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """Old files list their weights as inputs too."""
    stored = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in stored]


def declared_shape(value: ValueInfoProto) -> list[int | None]:
    """The sizes of an input's axes, with None for a dynamic one."""
    if not value.type.tensor_type.HasField("shape"):
        raise InputError(
            f"Its input {value.name!r} is not a tensor of known rank. Export it with an example input."
        )
    return [axis.dim_value if axis.dim_value > 0 else None for axis in value.type.tensor_type.shape.dim]


def operator(node: NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def describe(node: NodeProto) -> str:
    return f"the {operator(node)} node {node.name or next(filter(None, node.output), '')!r}"
