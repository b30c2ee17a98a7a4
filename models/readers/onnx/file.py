"""Parse an ONNX file within the stated limits, and walk its graph."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from math import prod
from pathlib import Path

from google.protobuf.message import DecodeError

from ...errors import InputError
from ...limits import MAX_MODEL_BYTES, require_file, require_size
from .protos import FLOAT_TYPES, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, to_dtype

MAX_FILE_NODES = 100_000
"""More than a model graph may have, since a file may repeat its cell for each step."""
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
    nodes = model_nodes(model)
    if len(nodes) > MAX_FILE_NODES:
        raise InputError(
            f"It has {len(nodes):,} nodes, and the limit is {MAX_FILE_NODES:,}. "
            "Export one step, or a shorter sequence."
        )
    graphs = [model.graph, *(graph for node in nodes for graph in subgraphs(node))]
    if any(graph.sparse_initializer for graph in graphs):
        raise InputError("It stores sparse tensors, which are not read. Export it with dense weights.")
    tensors = [tensor for graph in graphs for tensor in graph.initializer]
    tensors += [a.t for node in nodes for a in node.attribute if a.HasField("t")]
    size = len(contents)
    for tensor in tensors:
        if tensor.data_location == TensorProto.EXTERNAL:
            size += _load_external(tensor, folder, size)
    tidy(model.graph)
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


def model_nodes(model: ModelProto) -> list[NodeProto]:
    """Those of subgraphs and functions too."""
    nodes = [node for owner in (model.graph, *model.functions) for node in owner.node]
    for node in nodes:
        nodes.extend(inner for graph in subgraphs(node) for inner in graph.node)
    return nodes


def properties(model: ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def names_read(node: NodeProto) -> list[str]:
    """A node's inputs, and the values that its subgraphs take from outside."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read(inner)] + [o.name for o in graph.output]
        names += [name for name in read if name not in own]
    return names


def tidy(graph: GraphProto) -> None:
    """Drop the nodes that no output depends on, and move any that a converter left after its readers."""
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    needs: dict[int, list[int]] = {}
    pending = [makers[output.name] for output in graph.output if output.name in makers]
    while pending:
        if (index := pending.pop()) not in needs:
            for inner in subgraphs(graph.node[index]):
                tidy(inner)
            needs[index] = [makers[name] for name in names_read(graph.node[index]) if name in makers]
            pending += needs[index]
    # The order of the nodes is the order of the states, so a file's own is kept if it works.
    in_order = all(earlier < index for index in needs for earlier in needs[index])
    order = sorted(needs) if in_order else TopologicalSorter(needs).static_order()
    nodes = [graph.node[index] for index in order]
    del graph.node[:]
    graph.node.extend(nodes)


def graph_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """Old files list their weights as inputs too."""
    stored = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in stored]


def is_float(value: ValueInfoProto) -> bool:
    return value.type.tensor_type.elem_type in FLOAT_TYPES


def signal_inputs(graph: GraphProto, states: Sequence[ValueInfoProto] = ()) -> list[ValueInfoProto]:
    signals = [value for value in graph_inputs(graph) if is_float(value) and value not in states]
    if not signals:
        raise InputError(
            "It has no input in float16, float32 or float64 beside its state, so there is no input range to "
            "check it on. If it embeds tokens, check the recurrent layer alone with --layer NAME."
        )
    return signals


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
