"""ONNX's message classes and their plain contents, without importing the `onnx` package.

That import takes half a second, a quarter of a whole check, to set up number types that few models use. Its
generated schema module stands alone, and gives the very classes that the package would.
"""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np


def _schema() -> ModuleType:
    package = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    if package is None or package.origin is None:
        return importlib.import_module("onnx")
    spec = importlib.util.spec_from_file_location(
        "onnx_schema", Path(package.origin).with_name("onnx_ml_pb2.py")
    )
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from onnx import (
        AttributeProto,
        FunctionProto,
        GraphProto,
        ModelProto,
        NodeProto,
        TensorProto,
        ValueInfoProto,
    )
else:
    _module = _schema()
    AttributeProto, FunctionProto, GraphProto = (
        _module.AttributeProto,
        _module.FunctionProto,
        _module.GraphProto,
    )
    ModelProto, NodeProto = _module.ModelProto, _module.NodeProto
    TensorProto, ValueInfoProto = _module.TensorProto, _module.ValueInfoProto

__all__ = ["FunctionProto", "GraphProto", "ModelProto", "NodeProto", "TensorProto", "ValueInfoProto"]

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
