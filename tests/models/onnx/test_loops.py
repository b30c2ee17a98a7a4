"""Loop and Scan bodies, branches and functions, written by hand."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_files import assert_outputs, graph, kinds, node, noise, run, tensor, write

from rnncert.models import InputError
from rnncert.models.loading import load

WEIGHTS = {"W": noise(2, 3), "U": noise(3, 3, seed=1), "start": np.tile(noise(1, 3), (4, 1))}
CELL = ["a = MatMul x W", "b = MatMul h U", "s = Add a b", "next = Tanh s", "out = Identity next"]
INPUTS = noise(4, 8, 2)


def scan(path, lines=CELL, shape=(8, 4, 2), **attributes):
    body = graph(list(map(node, lines)), {"h": None, "x": None}, ["next", "out"])
    nodes = [node("last y = Scan start u", body=body, num_scan_inputs=1, **attributes)]
    return write(path / "scan.onnx", nodes, {"u": shape}, ["y"], WEIGHTS)


def loop(path, lines, count=8, **constants):
    scalars = [
        helper.make_tensor_value_info(n, kind, [])
        for n, kind in [("k", TensorProto.INT64), ("go", TensorProto.BOOL)]
    ]
    nodes = [line if not isinstance(line, str) else node(line) for line in lines]
    if not any("on" in item.output for item in nodes):
        nodes.append(node("on = Identity go"))
    going = helper.make_tensor_value_info("on", TensorProto.BOOL, None)
    body = graph(nodes, [*scalars, tensor("h", None)], [going, "next", "out"])
    constants |= WEIGHTS | {"count": count, "yes": True}
    return write(
        path / "loop.onnx",
        [node("last y = Loop count yes start", body=body)],
        {"u": [8, 4, 2]},
        ["y"],
        constants,
    )


def assert_elman(path):
    model, [outputs] = load(path), run(path, INPUTS.swapaxes(0, 1))
    assert_outputs(model, INPUTS[:, : len(outputs)], outputs.swapaxes(0, 1))
    assert kinds(model) == ["elman"]
    return model


def test_a_scan_and_a_loop_are_the_same_model(tmp_path):
    assert (
        assert_elman(scan(tmp_path)).digest == assert_elman(loop(tmp_path, ["x = Gather u k", *CELL])).digest
    )


def test_a_scan_over_the_second_axis(tmp_path):
    path = scan(tmp_path, shape=(4, 8, 2), scan_input_axes=[1], scan_output_axes=[1])
    assert_outputs(load(path), INPUTS, run(path, INPUTS)[0])


def test_a_loop_that_stops_on_its_counter(tmp_path):
    assert_elman(loop(tmp_path, ["x = Gather u k", "on = Less k stop", *CELL], count=2**62, stop=5))


def test_an_output_before_the_update(tmp_path):
    assert not assert_elman(scan(tmp_path, [*CELL[:-1], "out = Identity h"])).feedthrough


def test_a_backward_scan_is_refused(tmp_path):
    with pytest.raises(InputError, match="scan_input_directions"):
        load(scan(tmp_path, scan_input_directions=[1]))


@pytest.mark.parametrize(
    ("lines", "constants"),
    [
        (["j = Sub seven k", "x = Gather u j"], {"seven": 7}),
        (["x = Gather u zero"], {"zero": 0}),
        (["j = Min k six", "x = Gather u j"], {"six": 6}),
        (["v = Gather u k", "g = Gather gains k", "x = Mul v g"], {"gains": [1.0] * 7 + [2.0]}),
        (["v = Gather u k", node("g = Cast k", to=1), "x = Add v g"], {}),
        (["v = Gather u k", "w = Gather u zero", "x = Add v w"], {"zero": 0}),
        (["x = Gather u k", node("m = ReduceMax h", keepdims=0), "on = Less m half"], {"half": 0.5}),
    ],
)
def test_a_loop_whose_steps_differ_is_refused(lines, constants, tmp_path):
    with pytest.raises(InputError, match="--layer"):
        load(loop(tmp_path, [*lines, *CELL], **constants))


def test_samples_that_are_mixed_are_parts_of_one_system(tmp_path):
    body = graph(
        [node("m = Gather h order"), *(node(line.replace(" h ", " m ")) for line in CELL)],
        {"h": None, "x": None},
        ["next", "out"],
    )
    nodes = [node("last y = Scan start u", body=body, num_scan_inputs=1)]
    path = write(tmp_path / "m.onnx", nodes, {"u": [8, 4, 2]}, ["y"], WEIGHTS | {"order": [1, 2, 3, 0]})
    inputs = INPUTS.swapaxes(0, 1)
    assert_outputs(load(path), inputs.reshape(1, 8, 8), run(path, inputs)[0].reshape(1, 8, 12))


def test_an_endless_loop_is_refused(tmp_path):
    with pytest.raises(InputError, match="--layer"):
        load(loop(tmp_path, ["x = Identity still", *CELL], count=2**62, still=noise(1, 2)))


def branches(condition):
    arms = {
        f"{arm}_branch": graph([node(f"{arm} = {op} s")], [], [arm])
        for arm, op in [("then", "Tanh"), ("else", "Relu")]
    }
    return [*map(node, CELL[:3]), *condition, node("next = If c", **arms)]


def test_a_branch_on_a_constant_is_followed_and_one_on_the_data_refused(tmp_path):
    shapes = {"x": [1, 2], "h": [1, 3]}
    model = load(write(tmp_path / "m.onnx", branches([]), shapes, ["next"], WEIGHTS | {"c": False}))
    assert [n.function.kind for n in model.nodes if hasattr(n, "function")] == ["clip"]
    condition = [node("m = ReduceMax s", keepdims=0), node("c = Less m half")]
    with pytest.raises(InputError, match="switches on the data"):
        load(write(tmp_path / "m.onnx", branches(condition), shapes, ["next"], WEIGHTS | {"half": 0.5}))


def test_functions_take_their_callers_attributes(tmp_path):
    leak = node("b = LeakyRelu a")
    leak.attribute.append(helper.make_attribute_ref("alpha", helper.AttributeProto.FLOAT))
    leak.attribute[0].ref_attr_name = "slope"
    function = helper.make_function(
        "custom", "Leak", ["a"], ["b"], [leak], [helper.make_opsetid("", 17)], ["slope"]
    )
    nodes = [*map(node, CELL[:3]), node("next = Leak s", domain="custom", slope=0.25)]
    path = write(
        tmp_path / "m.onnx", nodes, {"x": [4, 2], "h": [4, 3]}, ["next"], WEIGHTS, functions=[function]
    )
    state = noise(4, 3)
    assert_outputs(load(path), INPUTS[:, :1], run(path, INPUTS[:, 0], state)[0][:, None], state)


def test_a_function_that_calls_itself_is_refused(tmp_path):
    call = node("y = Again u", domain="custom")
    function = helper.make_function(
        "custom", "Again", ["u"], ["y"], [call], [helper.make_opsetid("custom", 1)]
    )
    with pytest.raises(InputError):
        load(write(tmp_path / "m.onnx", [call], {"u": [1, 2], "h": [1, 2]}, ["y"], functions=[function]))
