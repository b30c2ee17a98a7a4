"""Make ONNX files, with torch or by hand, and compare what is read from them with onnxruntime."""

import warnings

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from rnncert.models.recognise import recognise
from rnncert.models.simulation import rollout


def export(module, arguments, path, *, dynamo=False, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module.eval(), tuple(arguments), path, dynamo=dynamo, verbose=False, **options)
    return path


def tensor(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def graph(nodes, inputs, outputs, constants=None):
    """Inputs map names to shapes or are ready values. Constants are float32 unless they are integers."""
    arrays = {name: np.asarray(values) for name, values in (constants or {}).items()}
    stored = [
        numpy_helper.from_array(a.astype("f") if a.dtype.kind == "f" else a, n) for n, a in arrays.items()
    ]
    values = [tensor(*item) for item in inputs.items()] if isinstance(inputs, dict) else inputs
    results = [tensor(output, None) if isinstance(output, str) else output for output in outputs]
    return helper.make_graph(nodes, "graph", values, results, stored)


def write(path, *parts, opset=17, **options):
    opsets = [
        helper.make_opsetid("", opset),
        helper.make_opsetid("custom", 1),
        helper.make_opsetid("ai.onnx.ml", 2),
    ]
    onnx.save(helper.make_model(graph(*parts), opset_imports=opsets, ir_version=8, **options), path)
    return path


def node(line, **attributes):
    """A node from a line such as "y = Add a b". An underscore is an omitted input or output."""
    outputs, (operator, *inputs) = (side.split() for side in line.split("="))
    names = [["" if name == "_" else name for name in side] for side in (inputs, outputs)]
    return helper.make_node(operator, *names, **attributes)


def run(path, *feeds):
    session = onnxruntime.InferenceSession(path)
    names = [value.name for value in session.get_inputs()]
    return session.run(None, {name: np.asarray(feed, "f") for name, feed in zip(names, feeds, strict=True)})


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype("f")


def assert_outputs(model, inputs, expected, initial=None):
    """Inputs and outputs have the shape (batch, time, signals)."""
    start = None if initial is None else np.asarray(initial, float)
    np.testing.assert_allclose(rollout(model, np.asarray(inputs, float), start).outputs, expected, atol=1e-5)


def kinds(model):
    return [layer.kind for layer in recognise(model)]


def operations(model):
    """The count of each kind of non-affine node: what decides how tight the bounds are."""
    return sorted((type(node).__name__, node.size) for node in model.nodes if type(node).__name__ != "Affine")
