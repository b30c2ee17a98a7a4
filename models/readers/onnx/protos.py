"""ONNX's message classes and their plain contents, without importing the `onnx` package.

That import takes more than half as long as a whole check, to set up number types that few models use, and the
package has no lighter entry. Its generated schema module stands alone, and gives the very same classes.
"""

import importlib.util
import runpy
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import onnx as schema
else:
    _file = Path(importlib.util.find_spec("onnx").origin).with_name("onnx_ml_pb2.py")
    schema = (
        SimpleNamespace(**runpy.run_path(str(_file))) if _file.is_file() else importlib.import_module("onnx")
    )

AttributeProto = schema.AttributeProto
FunctionProto = schema.FunctionProto
GraphProto = schema.GraphProto
ModelProto = schema.ModelProto
NodeProto = schema.NodeProto
TensorProto = schema.TensorProto
ValueInfoProto = schema.ValueInfoProto

FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_COMMON_TYPES: dict[int, str] = {TensorProto.FLOAT: "<f4", TensorProto.INT32: "<i4", TensorProto.INT64: "<i8"}


def to_dtype(element_type: int) -> np.dtype:
    if element_type in _COMMON_TYPES:
        return np.dtype(_COMMON_TYPES[element_type])
    from onnx.helper import tensor_dtype_to_np_dtype

    return tensor_dtype_to_np_dtype(element_type)


def to_array(tensor: TensorProto) -> np.ndarray:
    if tensor.data_type in _COMMON_TYPES and tensor.HasField("raw_data"):
        return np.frombuffer(tensor.raw_data, to_dtype(tensor.data_type)).reshape(tensor.dims)
    from onnx.numpy_helper import to_array

    return to_array(tensor)


def attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: _value(attribute) for attribute in node.attribute}


def _value(attribute: AttributeProto) -> Any:
    match attribute.type:
        case AttributeProto.FLOAT:
            return attribute.f
        case AttributeProto.INT:
            return attribute.i
        case AttributeProto.STRING:
            return attribute.s.decode()
        case AttributeProto.TENSOR:
            return to_array(attribute.t)
        case AttributeProto.GRAPH:
            return attribute.g
        case AttributeProto.FLOATS | AttributeProto.INTS:
            return [*attribute.floats, *attribute.ints]
        case AttributeProto.STRINGS:
            return [text.decode() for text in attribute.strings]
    raise ValueError(f"the attribute {attribute.name!r} has a type that is not read")


def declared(name: str, element_type: int, shape: tuple[int, ...]) -> ValueInfoProto:
    value = ValueInfoProto(name=name)
    value.type.tensor_type.elem_type = element_type
    value.type.tensor_type.shape.SetInParent()
    for size in shape:
        value.type.tensor_type.shape.dim.add(dim_value=size)
    return value
