"""Recurrent nodes together with unrolled loops, and files that a tool has reworked after the export."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx_files import assert_outputs, export, kinds, node, noise, run, write
from torch import nn

from rnncert.models import InputError, load

STEPS = 8
INPUTS = noise(1, STEPS, 2)


class Parts(nn.Module):
    """A few layers, wired by the function that is given."""

    def __init__(self, wiring):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.cell = nn.LSTM(2, 2, batch_first=True), nn.GRUCell(2, 2)
        self.head, self.wiring = nn.Linear(2, 1), wiring

    def forward(self, *arguments):
        return self.wiring(self, *arguments)

    def loop(self, sequence, state=None, after=lambda state: state):
        states = [state]
        for now in sequence.unbind(1):
            states.append(after(self.cell(now, states[-1])))
        return torch.stack(states[1:], 1)

    def stepped(self, sequence):
        outputs, state = [], None
        for now in sequence.split(1, 1):
            output, state = self.layer(now, state)
            outputs.append(output)
        return torch.cat(outputs, 1)


def exported(folder, wiring, *states, **options):
    return export(Parts(wiring), [torch.tensor(INPUTS), *states], folder / "m.onnx", **options)


@pytest.mark.parametrize(
    ("wiring", "cells"),
    [
        (lambda parts, u: parts.loop(parts.layer(u)[0]), ["gru_after", "lstm"]),
        (lambda parts, u: parts.layer(parts.loop(u))[0], ["gru_after", "lstm"]),
        (lambda parts, u: parts.head(parts.stepped(u)), ["lstm"]),
    ],
)
def test_a_loop_may_follow_feed_or_call_a_layer(wiring, cells, tmp_path):
    path = exported(tmp_path, wiring)
    model = load(path)
    assert sorted(kinds(model)) == cells
    assert_outputs(model, INPUTS, run(path, INPUTS)[0])


def test_a_cell_that_cannot_be_read_does_not_pass_for_a_head(tmp_path):
    path = exported(tmp_path, lambda parts, u: parts.loop(parts.layer(u)[0].exp(), after=torch.sin))
    with pytest.raises(InputError, match="would not be checked"):
        load(path)


def test_a_short_decoder_does_not_pass_for_a_head(tmp_path):
    path = exported(tmp_path, lambda parts, u: parts.loop(u[:, 5:], parts.layer(u[:, :5])[0][:, -1]))
    with pytest.raises(InputError, match="Export one step"):
        load(path)


def test_a_head_that_fills_a_buffer_is_no_cell(tmp_path):
    def wiring(parts, u):
        states, outputs = parts.layer(u)[0], torch.zeros(1, STEPS, 1)
        for k in range(STEPS):
            outputs[:, k] = parts.head(states[:, k]).exp()
        return outputs

    model = load(exported(tmp_path, wiring))
    assert (kinds(model), model.output) == (["lstm"], None)


def test_a_start_that_the_last_output_has_forgotten_is_still_read(tmp_path):
    module = Parts(lambda parts, u: parts.loop(u, torch.full((1, 2), 0.5))[:, -1])
    model = load(export(module, [torch.zeros(1, 60, 2)], tmp_path / "m.onnx"))
    assert model.initial_state.tolist() == [0.5, 0.5]


def test_an_input_that_may_be_a_state_is_pointed_out(tmp_path):
    def wiring(parts, u, h, total):
        h = parts.cell(u[:, 0], h)
        return h, total + parts.head(h)

    names = {"input_names": ["u", "h", "total"], "output_names": ["h_next", "sum"]}
    model = load(exported(tmp_path, wiring, torch.zeros(1, 2), torch.zeros(1, 1), **names))
    assert "name it 'total_next'" in model.info.assumptions[-1]


def test_an_unrolled_state_that_is_changed_between_calls_belongs_to_the_model(tmp_path):
    def read(gain):
        def wiring(parts, u, h):
            states = parts.loop(u, h)
            return states, gain(states[:, -1])

        names = {"input_names": ["u", "h"], "output_names": ["y", "h_next"]}
        return load(exported(tmp_path, wiring, torch.zeros(1, 2), **names))

    assert read(lambda h: h).input_size == 2
    assert read(lambda h: 3 * h).input_size == INPUTS.size  # One call is one step.


def test_an_output_that_is_left_out_is_named(tmp_path):
    def wiring(parts, u):
        states = parts.loop(u)
        return states, parts.head(states[:, -1])

    model = load(exported(tmp_path, wiring, output_names=["y", "last"]))
    assert "Its output 'last' is left out of the model's." in model.info.assumptions


def test_a_cell_behind_an_output_that_is_left_out_is_kept(tmp_path):
    def wiring(parts, u):
        total = torch.zeros(1, 2)
        for now in u.unbind(1):
            total = 1.5 * total + now
        return parts.loop(u), total

    assert load(exported(tmp_path, wiring)).state_size == 4


def test_a_recurrence_over_the_batch_is_pointed_out(tmp_path):
    axes = {"input_names": ["u"], "dynamic_axes": {"u": {0: "time", 1: "batch"}}}
    [assumption] = load(exported(tmp_path, lambda parts, u: parts.layer(u)[0], **axes)).info.assumptions
    assert "batch_first" in assumption


def test_nodes_may_stand_in_any_order(tmp_path):
    path = exported(tmp_path, lambda parts, u: parts.head(parts.layer(2 * u)[0]))
    expected, shuffled = load(path).digest, onnx.load(path)
    shuffled.graph.node.reverse()
    onnx.save(shuffled, path)
    assert load(path).digest == expected


def test_the_operators_that_onnxruntime_fuses(tmp_path):
    def wiring(parts, u):
        return parts.head(nn.functional.silu(parts.layer(u)[0][:, -1])).tanh()

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(fused := tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(path := exported(tmp_path, wiring), options)
    assert {"FusedGemm", "QuickGelu"} <= {item.op_type for item in onnx.load(fused).graph.node}
    assert load(fused).digest == load(path).digest


def test_a_quantised_layer_is_not_taken_for_an_mlp(tmp_path):
    nodes = [node("y = DynamicQuantizeLSTM u", domain="com.microsoft")]
    with pytest.raises(InputError, match="without quantisation"):
        load(write(tmp_path / "m.onnx", nodes, {"u": ["T", 1, 2]}, ["y"]))


def test_an_unrolled_graph_may_have_more_nodes_than_a_model(tmp_path):
    steps, lines = 2100, ["a{k} = MatMul h{k} R", "b{k} = Add a{k} u{k}", "c{k} = Tanh b{k}"]
    lines += ["y{k} = Identity c{k}", "h{n} = Identity c{k}"]
    nodes = [node(f"{' '.join(f'u{k}' for k in range(steps))} = Split u")]
    nodes += [node(line.format(k=k, n=k + 1)) for k in range(steps) for line in lines]
    nodes.append(node(f"y = Concat {' '.join(f'y{k}' for k in range(steps))}", axis=0))
    weights = {"R": noise(2, 2) / 2, "h0": np.zeros((1, 2))}
    assert kinds(load(write(tmp_path / "m.onnx", nodes, {"u": [steps, 2]}, ["y"], weights))) == ["elman"]
