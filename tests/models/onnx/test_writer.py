import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from random_models import KINDS, random_model

from rnncert.models import Box, GraphBuilder, InputError, cells
from rnncert.models.graph import Affine, Blend
from rnncert.models.loading import load
from rnncert.models.recognise import recognise
from rnncert.models.saved import from_saved, save
from rnncert.models.simulation import rollout
from rnncert.models.writers.onnx import to_onnx, to_onnx_step
from rnncert.models.writers.rounding import single_precision

NATIVE = {
    "rnn": ["RNN"],
    "relu": ["RNN"],
    "gru_before": ["GRU"],
    "gru_after": ["GRU"],
    "lstm": ["LSTM"],
    "stack": ["GRU", "LSTM"],
}


def started(model):
    rng = np.random.default_rng(1)
    blocks = tuple(replace(b, initial=rng.uniform(-0.5, 0.5, len(b.initial))) for b in model.states)
    return replace(model, states=blocks)


def round_trip(model, folder):
    """Export, run under onnxruntime and read back. Returns the recurrent operators and the model as read."""
    contents = to_onnx(model)
    onnx.checker.check_model(contents, full_check=True)
    inputs = np.random.default_rng(2).uniform(-1, 1, (2, 12, model.input_size))
    expected = rollout(model, inputs)
    [outputs] = onnxruntime.InferenceSession(contents).run(None, {"u": inputs.swapaxes(0, 1).astype("f")})
    np.testing.assert_allclose(outputs.swapaxes(0, 1), expected.outputs, atol=1e-5)
    (folder / "model.onnx").write_bytes(contents)
    again = load(folder / "model.onnx")
    np.testing.assert_allclose(rollout(again, inputs).states, expected.states, atol=1e-5)
    np.testing.assert_allclose(rollout(again, inputs).outputs, expected.outputs, atol=1e-5)
    assert (again.feedthrough, again.state_names) == (model.feedthrough, model.state_names)
    operators = [node.op_type for node in onnx.load_from_string(contents).graph.node]
    return [name for name in operators if name in ("RNN", "GRU", "LSTM", "Scan")], again


def weight_count(model):
    return sum(
        w.size for node in model.nodes if isinstance(node, Affine) and node.trainable for w in node.weights
    )


@pytest.mark.parametrize("feedthrough", [True, False])
@pytest.mark.parametrize(("units", "inputs"), [(3, 2), (1, 1)])
@pytest.mark.parametrize("kind", KINDS)
def test_an_export_is_the_same_system(kind, units, inputs, feedthrough, tmp_path):
    model = started(random_model(kind, units=units, inputs=inputs, outputs=inputs, feedthrough=feedthrough))
    operators, again = round_trip(model, tmp_path)
    assert operators == NATIVE.get(kind, ["Scan"])
    assert [layer.kind for layer in recognise(again)] == [layer.kind for layer in recognise(model)]
    assert weight_count(again) == weight_count(model)
    assert sum(isinstance(n, Blend) for n in again.nodes) == sum(isinstance(n, Blend) for n in model.nodes)
    assert again.info.assumptions == ()


@pytest.mark.parametrize("feedthrough", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_one_step_runs_sample_by_sample_and_reads_back_exactly(kind, feedthrough, tmp_path):
    model = single_precision(started(random_model(kind, inputs=3, outputs=3, feedthrough=feedthrough)))
    (path := tmp_path / "step.onnx").write_bytes(to_onnx_step(model))
    onnx.checker.check_model(path, full_check=True)
    inputs = np.random.default_rng(2).uniform(-1, 1, (2, 6, 3)).astype("f")
    expected, session = rollout(model, inputs), onnxruntime.InferenceSession(path)
    stored = json.loads(session.get_modelmeta().custom_metadata_map["rnncert.initial_state"])
    state = np.tile(np.concatenate(stored, dtype="f"), (2, 1))
    for k in range(6):
        output, state = session.run(["y", "x_next"], {"u": inputs[:, k], "x": state})
        np.testing.assert_allclose(output, expected.outputs[:, k], atol=1e-5)
    again = load(path)
    for found, wanted in zip(rollout(again, inputs), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-14)
    assert (again.state_names, again.info.assumptions) == (model.state_names, ())
    assert [layer.kind for layer in recognise(again)] == [layer.kind for layer in recognise(model)]


def lstm_graph():
    rng = np.random.default_rng(0)
    graph = GraphBuilder(1)
    gates = [
        cells.Gate(rng.normal(size=(2, 1)), rng.normal(size=(2, 2)), rng.normal(size=2)) for _ in range(4)
    ]
    return graph, cells.lstm(graph, graph.scale(graph.input, 2.0, 0.5), *gates), gates


def test_scalers_and_skips_stay_outside_the_native_node(tmp_path):
    graph, hidden, _ = lstm_graph()
    parts = [graph.select(hidden.before, [1]), hidden.after, graph.input, graph.constant([0.25])]
    output = graph.scale(graph.concatenate(*parts), 3.0, -1.0)
    assert round_trip(started(graph.build(output)), tmp_path)[0] == ["LSTM"]


def test_an_output_of_the_cell_state_needs_a_scan(tmp_path):
    graph, _, _ = lstm_graph()
    assert round_trip(started(graph.build(list(graph.states)[1])), tmp_path)[0] == ["Scan"]


def test_a_layer_that_the_output_ignores_is_kept(tmp_path):
    graph, hidden, gates = lstm_graph()
    cells.elman(graph, graph.input, gates[0])
    assert round_trip(graph.build(hidden.after), tmp_path)[1].state_size == 6


DESCRIBED = {
    "input_names": ("débit <l/s>",),
    "output_names": ("level",),
    "input_range": Box([12.5], [17.1]),
    "sample_time": 0.1,
}


def test_metadata_travels_with_the_export(tmp_path):
    _, again = round_trip(random_model("gru_after").with_info(**DESCRIBED), tmp_path)
    assert {key: getattr(again.info, key) for key in DESCRIBED} == DESCRIBED


def test_weights_beyond_float32_are_refused():
    with pytest.raises(InputError, match="float32"):
        to_onnx(random_model("rnn", scale=1e40))


@pytest.mark.parametrize("kind", KINDS)
def test_saving_loses_nothing(kind, tmp_path):
    model = started(random_model(kind)).with_info(**DESCRIBED, assumptions=("Built from arrays.",))
    save(model, tmp_path / "model.json")
    again = from_saved(json.loads((tmp_path / "model.json").read_text()))
    assert load(tmp_path / "model.json").digest == model.digest
    assert (again.digest, again.state_names, again.info) == (model.digest, model.state_names, model.info)
    assert weight_count(again) == weight_count(model)


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved.update(format="rnncert model 2"),
        lambda saved: saved.update(output=999),
        lambda saved: saved["nodes"][0].update(next=999),
        lambda saved: saved["nodes"][1].update(sources=[0, 5]),
        lambda saved: saved["nodes"][1].update(weights=[[[1.0], []], [[2.0]]]),
        lambda saved: saved["nodes"][1].update(bias=[float("nan")] * 3),
        lambda saved: saved["nodes"][-2].update(function={"kind": "tanh"}),
    ],
)
def test_a_damaged_saved_model_is_refused(damage, tmp_path):
    save(random_model("gru_after"), tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_text())
    damage(saved)
    with pytest.raises(InputError):
        from_saved(saved)
