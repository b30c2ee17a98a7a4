"""RNN, GRU and LSTM nodes with every attribute, and the graphs around them."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_files import assert_outputs, kinds, node, noise, run, write

from rnncert.models import InputError
from rnncert.models.loading import load
from rnncert.models.options import ReadOptions
from rnncert.models.readers.onnx import onnx_layers

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def weights(kind, inputs=2, directions=1):
    rows = 3 * GATES[kind]
    shapes = {"W": (rows, inputs), "R": (rows, 3), "B": (2 * rows,), "P": (9,), "h": (1, 3), "c": (1, 3)}
    return {name: noise(directions, *shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}


def layer(path, kind, rest="B", opset=17, **attributes):
    nodes = [node(f"y = {kind} u W R {rest}", hidden_size=3, name="cell", **attributes)]
    shape = [1, "T", 2] if attributes.get("layout") else ["T", 1, 2]
    constants = weights(kind, directions=1 + (attributes.get("direction") == "bidirectional"))
    return write(path / "layer.onnx", nodes, {"u": shape}, ["y"], constants, opset=opset)


@pytest.mark.parametrize(
    ("kind", "rest", "attributes", "plain"),
    [
        ("RNN", "", {}, ["elman"]),
        ("RNN", "B _ h", {"activations": ["Relu"]}, ["elman"]),
        ("RNN", "B", {"clip": 0.4}, []),
        ("RNN", "B", {"activations": ["LeakyRelu"], "activation_alpha": [0.1]}, []),
        ("RNN", "B", {"activations": ["Affine"], "activation_alpha": [0.3], "activation_beta": [0.1]}, []),
        ("GRU", "B _ h", {}, ["gru_before"]),
        ("GRU", "B _ h", {"linear_before_reset": 1, "opset": 7}, ["gru_after"]),
        ("GRU", "B", {"clip": 0.4}, []),
        ("GRU", "B", {"clip": 0.4, "linear_before_reset": 1}, []),
        ("GRU", "B", {"activations": ["HardSigmoid", "Softsign"]}, []),
        ("GRU", "B", {"activations": ["Sigmoid", "Elu"], "activation_alpha": [0.7]}, []),
        ("LSTM", "B _ h c", {}, ["lstm"]),
        ("LSTM", "B _ h c P", {}, []),
        ("LSTM", "B _ h c P", {"clip": 0.4}, []),
        ("LSTM", "B _ h c", {"input_forget": 1}, ["lstm"]),
        ("LSTM", "B _ h c P", {"input_forget": 1}, []),
        (
            "LSTM",
            "B",
            {
                "activations": ["HardSigmoid", "Tanh", "ScaledTanh"],
                "activation_alpha": [0.3, 1.5],
                "activation_beta": [0.4, 0.6],
            },
            [],
        ),
    ],
)
def test_attributes_agree_with_onnxruntime(kind, rest, attributes, plain, tmp_path):
    path, inputs = layer(tmp_path, kind, rest, **attributes), 2 * noise(1, 20, 2)
    model = load(path)
    assert_outputs(model, inputs, run(path, inputs.swapaxes(0, 1))[0].reshape(1, 20, 3))
    assert [kind for kind in kinds(model) if kind != "nnarx"] == plain
    assert model.info.assumptions == ()
    assert "Agrees with onnxruntime" in model.info.replay


@pytest.mark.parametrize("kind", GATES)
def test_batch_first_layout(kind, tmp_path):
    path, inputs = layer(tmp_path, kind, layout=1), noise(1, 9, 2)
    [expected] = ReferenceEvaluator(str(path)).run(None, {"u": inputs})
    assert_outputs(load(path), inputs, expected.reshape(1, 9, 3))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"direction": "reverse"}, "future inputs"),
        ({"direction": "bidirectional"}, "bidirectional"),
        ({"activations": ["Softplus"]}, "Softplus"),
        ({"activations": ["ThresholdedRelu"]}, "ThresholdedRelu"),
        ({"activations": ["Elu"]}, "activation_alpha"),
        ({"zoneout": 0.1}, "zoneout"),
        ({"linear_before_reset": 1}, "linear_before_reset"),
        ({"clip": -1.0}, "clip"),
    ],
)
def test_other_attributes_are_refused_by_name(attributes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(layer(tmp_path, "RNN", **attributes))


def around(path, before=(), after=(), shape=("T", "B", 2), **constants):
    """u -> before -> x -> GRU -> s -> after -> y."""
    cell = [node("Y = GRU x W R B", hidden_size=3, name="cell"), node("s = Squeeze Y one")]
    nodes = [*(before or [node("x = Identity u")]), *cell, *(after or [node("y = Identity s")])]
    numbers = {"zero": [0], "one": [1], "last": [-1], "far": [-(2**62)], "end": [2**62]}
    return write(path / "around.onnx", nodes, {"u": shape}, ["y"], weights("GRU") | numbers | constants)


STATISTICS = {name: noise(3, seed=seed) + 1.5 for seed, name in enumerate("abde")}


@pytest.mark.parametrize(
    ("before", "after", "constants"),
    [
        (
            ["v = Sub u a", "x = Div v b"],
            ["z = Mul s d", "y = Add z d"],
            {"a": noise(2), "b": [2.0, 0.5], "d": noise(3)},
        ),
        (["v = MatMul u M", "x = Relu v"], [], {"M": noise(2, 2)}),
        (["x = Clip u a"], ["z = Min s b", "y = Max a z"], {"a": -0.2, "b": 0.3}),
        (["x = Gather u i"], [], None),
        ([], ["z = MatMul u M", "y = Sum s z s"], {"M": noise(2, 3)}),
        ([], ["z = Abs s", "y = Max z s"], {}),
        ([], ["z = Selu s", "y = Celu z"], {}),
        ([], ["z = HardSwish s", "y = PRelu z a"], {"a": noise(3)}),
        ([], ["z = Pow s a", "y = Neg z"], {"a": 2.0}),
        ([], ["z = ReduceSum s last", "y = Sub s z"], {}),
        ([], ["w = Softplus a", "y = Mul s w"], {"a": noise(3)}),
        ([], ["y = Where m s a"], {"m": [True, False, True], "a": noise(3)}),
    ],
)
def test_scalers_skips_and_heads(before, after, constants, tmp_path):
    if constants is None:
        path = around(tmp_path, [node(before[0], axis=2)], i=[1, 0])
    else:
        path = around(tmp_path, list(map(node, before)), list(map(node, after)), **constants)
    model, inputs = load(path), noise(2, 11, 2)
    assert_outputs(model, inputs, run(path, inputs.swapaxes(0, 1))[0].swapaxes(0, 1))
    assert kinds(model) == ["gru_before"]


def test_channels_first_head(tmp_path):
    after = [
        node("p = Transpose s", perm=[1, 2, 0]),
        node("q = BatchNormalization p a b d e"),
        node("y = Conv q K"),
    ]
    path, inputs = around(tmp_path, after=after, K=noise(4, 3, 1), **STATISTICS), noise(2, 11, 2)
    assert_outputs(load(path), inputs, run(path, inputs.swapaxes(0, 1))[0].swapaxes(1, 2))


def test_an_old_batch_norm_in_training_mode_is_not_read_with_its_stored_statistics(tmp_path):
    """Before opset 14, only the further outputs say that it is training."""
    nodes = [
        node("Y = GRU u W R B", hidden_size=3),
        node("s = Squeeze Y one"),
        node("p = Transpose s", perm=[1, 2, 0]),
        node("y m v sm sv = BatchNormalization p a b d e"),
    ]
    constants = weights("GRU") | STATISTICS | {"one": [1]}
    model = load(write(tmp_path / "old.onnx", nodes, {"u": ("T", "B", 2)}, ["y"], constants, opset=13))
    assert model.output is None and "training mode" in model.info.no_output_reason


def test_a_running_product_is_refused(tmp_path):
    with pytest.raises(InputError, match="--layer"):
        load(around(tmp_path, after=[node("y = CumProd s axis")], axis=0))


@pytest.mark.parametrize("equation", ["tbh,oh->tbo", "...h,ho->...o"])
def test_a_dense_layer_as_einsum(equation, tmp_path):
    path, inputs = (
        around(tmp_path, after=[node("y = Einsum s M", equation=equation)], M=noise(3, 3)),
        noise(2, 11, 2),
    )
    assert_outputs(load(path), inputs, run(path, inputs.swapaxes(0, 1))[0].swapaxes(0, 1))


def test_a_head_on_time_and_batch_flattened_together(tmp_path):
    after = [node("p = Reshape s rows"), node("y = Gemm p M a", transB=1, alpha=0.5, beta=2.0)]
    path, inputs = around(tmp_path, after=after, rows=[-1, 3], M=noise(2, 3), a=noise(2)), noise(2, 11, 2)
    assert_outputs(load(path), inputs, run(path, inputs.swapaxes(0, 1))[0].reshape(11, 2, 2).swapaxes(0, 1))


@pytest.mark.parametrize("shape", [("T", "B", 2), (6, 4, 2), ("T", 1, 2)])
@pytest.mark.parametrize(
    "before",
    [
        [node("x = Slice u last far zero last")],
        [node("x = Slice u one end zero")],
        [node("m = ReduceMean u", axes=[0]), node("x = Sub u m")],
        [node("m = Slice u zero one zero"), node("x = Add u m")],
        [node("x = Softmax u", axis=0)],
        [node("x = CumSum u axis")],
    ],
)
def test_inputs_that_mix_time_steps_are_refused(before, shape, tmp_path):
    path = around(tmp_path, before, shape=shape, axis=0)
    with pytest.raises(InputError, match="--layer"):
        load(path)
    alone = load(path, ReadOptions(layer="cell"))
    assert alone.digest == load(around(tmp_path)).digest


def test_inputs_that_mix_samples_are_refused(tmp_path):
    with pytest.raises(InputError, match="samples of the batch"):
        load(around(tmp_path, [node("m = ReduceMean u", axes=[1]), node("x = Sub u m")]))


def test_the_length_of_the_sequence_is_not_taken_for_a_weight(tmp_path):
    before = [node("n = Shape u", end=1), node("f = Cast n", to=1), node("x = Div u f")]
    with pytest.raises(InputError, match="length of the sequence"):
        load(around(tmp_path, before))


def test_a_weight_that_changes_with_time_is_refused(tmp_path):
    with pytest.raises(InputError, match="--layer"):
        load(around(tmp_path, [node("x = Add u a")], shape=(6, 1, 2), a=noise(6, 1, 2)))


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (node("y = Softmax s"), "Softmax"),
        (node("y = ReduceMean s", axes=[0]), "mixes different time steps"),
        (node("y = Div s s"), "divisor"),
        (node("y = ArgMax s", axis=2), "ArgMax"),
    ],
)
def test_a_head_that_cannot_be_bounded_leaves_the_state(after, reason, tmp_path):
    model = load(around(tmp_path, after=[after]))
    assert (model.output, kinds(model)) == (None, ["gru_before"])
    assert reason in model.info.no_output_reason


@pytest.mark.parametrize(
    ("after", "message"),
    [(node("y = CumSum s axis"), "integrator"), (node("y = Filter s", domain="custom"), "custom.Filter")],
)
def test_a_head_that_may_hold_a_state_is_refused(after, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(around(tmp_path, after=[after], axis=0))


@pytest.mark.parametrize(
    ("after", "shape", "sentence"),
    [
        ([node("y = Slice s last end zero")], ("T", "B", 2), "the last step only"),
        ([node("y = Slice s washout end zero")], ("T", "B", 2), "some steps only"),
        ([], (20, "B", 2), "windows of 20 steps"),
        ([], (1, "B", 2), "no memory"),
    ],
)
def test_windows_and_partial_outputs_are_described(after, shape, sentence, tmp_path):
    model = load(around(tmp_path, after=after, shape=shape, washout=[50]))
    [assumption] = model.info.assumptions
    assert sentence in assumption
    assert model.digest == load(around(tmp_path)).digest


def test_sequence_lengths_are_refused(tmp_path):
    nodes = [node("y = GRU u W R B n", hidden_size=3)]
    path = write(tmp_path / "m.onnx", nodes, {"u": [6, 1, 2]}, ["y"], weights("GRU") | {"n": np.int32([4])})
    with pytest.raises(InputError, match="sequence_lens"):
        load(path)


def test_layers_are_listed_and_a_wrong_name_is_answered(tmp_path):
    assert onnx_layers(around(tmp_path)) == {"cell": "GRU of 3 units, forward"}
    with pytest.raises(InputError, match='Choose from "cell"'):
        load(around(tmp_path), ReadOptions(layer="head"))
