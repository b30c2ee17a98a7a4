"""Files from torch's TorchScript exporter, and live modules. For the newer one, see test_fixtures."""

from functools import partial

import numpy as np
import pytest
import torch
from custom_cells import (
    BLENDS,
    INPUTS,
    UNITS,
    FusedGru,
    FusedLstm,
    Leaky,
    Looped,
    Network,
    PackedLstm,
    Stock,
    zero_state,
)
from onnx_files import assert_outputs, export, kinds, noise, operations
from random_models import random_model
from torch import nn

from rnncert.models import InputError
from rnncert.models.loading import load
from rnncert.models.options import ReadOptions
from rnncert.models.readers.onnx import onnx_layers, trace_module
from rnncert.models.readers.torch import notes
from rnncert.models.simulation import rollout

STEPS = 6
SEQUENCES = noise(3, STEPS, INPUTS)
CELLS = {
    **{blend: (partial(FusedGru, blend), ["gru_before"]) for blend in BLENDS},
    "lstm": (FusedLstm, ["lstm"]),
    "packed": (PackedLstm, ["lstm"]),
    "leaky": (Leaky, []),
    "GRUCell": (partial(Stock, nn.GRUCell), ["gru_after"]),
    "LSTMCell": (partial(Stock, nn.LSTMCell), ["lstm"]),
    "RNNCell": (partial(Stock, nn.RNNCell), ["elman"]),
}
LAYERS = {nn.RNN: "elman", nn.GRU: "gru_after", nn.LSTM: "lstm"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_same(model, module, plain):
    with torch.no_grad():
        assert_outputs(model, SEQUENCES, module.eval()(torch.tensor(SEQUENCES)).numpy())
    assert [kind for kind in kinds(model) if kind != "nnarx"] == plain
    assert model.info.replay.startswith("Agrees")


@pytest.mark.parametrize("layer", LAYERS)
def test_stacks_with_scalers_and_skips(layer, tmp_path):
    module = Network(layer, num_layers=2)
    axes = {"input_names": ["u"], "dynamic_axes": {"u": {0: "batch", 1: "time"}}}
    path = export(module, [torch.zeros(2, STEPS, INPUTS)], tmp_path / "m.onnx", **axes)
    assert_same(load(path), module, [LAYERS[layer]] * 2)


@pytest.mark.parametrize("opset", [9, 11, 13, 20])
def test_old_and_new_opsets(opset, tmp_path):
    module = Network(nn.RNN, nonlinearity="relu", bias=False)
    path = export(module, [torch.zeros(1, STEPS, INPUTS)], tmp_path / "m.onnx", opset_version=opset)
    assert_same(load(path), module, ["elman"])


@pytest.mark.parametrize("steps", [1, STEPS])
def test_a_stacked_state_passed_in_and_out(steps, tmp_path):
    module, (h, c) = Network(nn.LSTM, num_layers=2), torch.tensor(noise(2, 2, 3, UNITS))
    model = load(export(module, [torch.zeros(3, steps, INPUTS), (h, c)], tmp_path / "m.onnx"))
    expected, _ = module(torch.tensor(SEQUENCES), (h, c))
    assert_outputs(model, SEQUENCES, expected.detach(), torch.cat([h[0], c[0], h[1], c[1]], -1))
    assert all(
        "The caller gives the initial state" in line and "No output" not in line
        for line in model.info.assumptions
    )


def test_a_state_that_is_changed_between_calls_belongs_to_the_model(tmp_path):
    class Damped(Network):
        def forward(self, u, h):
            y, h = super().forward(u[:, None], h[None])
            return y[:, 0], 1.5 * h[0]

    module = Damped(nn.GRU)
    path = export(module, [torch.zeros(1, INPUTS), torch.zeros(1, UNITS)], tmp_path / "m.onnx")
    assert_same(load(path), Looped(module), [])


def test_a_learned_initial_state_is_kept(tmp_path):
    class Started(Network):
        def forward(self, u):
            return super().forward(u, self.start.expand(1, u.shape[0], UNITS))[0]

    module = Started(nn.GRU)
    module.start = nn.Parameter(torch.rand(UNITS))
    model = load(export(module, [torch.zeros(3, STEPS, INPUTS)], tmp_path / "m.onnx"))
    assert_same(model, module, ["gru_after"])
    assert load(module).digest == model.digest


def test_an_encoder_and_decoder_is_read_layer_by_layer(tmp_path):
    class Translator(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder, self.decoder = nn.GRU(INPUTS, UNITS), nn.GRU(INPUTS, UNITS)

        def forward(self, u):
            return self.decoder(u, self.encoder(u)[1])[0]

    module = Translator()
    path = export(module, [torch.zeros(STEPS, 1, INPUTS)], tmp_path / "m.onnx")
    with pytest.raises(InputError, match="computed from the data"):
        load(path)
    assert list(onnx_layers(path)) == ["encoder/GRU", "decoder/GRU"]
    model = load(path, ReadOptions(layer="/decoder/GRU"))
    expected = module.decoder(torch.tensor(SEQUENCES).transpose(0, 1))[0].transpose(0, 1)
    assert_outputs(model, SEQUENCES, expected.detach())
    assert "Here it is zero" in model.info.assumptions[-1]


@pytest.mark.parametrize("name", CELLS)
def test_one_step_files(name, tmp_path):
    cell, plain = CELLS[name][0](), CELLS[name][1]
    model = load(export(cell, [torch.zeros(1, INPUTS), zero_state(cell, 1)], tmp_path / "m.onnx"))
    assert_same(model, Looped(cell), plain)
    assert model.feedthrough != (name in BLENDS)
    if plain:
        reference = random_model({"elman": "rnn"}.get(plain[0], plain[0]), units=UNITS, inputs=INPUTS)
        assert operations(model) == operations(reference)


def test_states_are_paired_by_name_and_never_by_a_guess(tmp_path):
    class Swapped(FusedLstm):
        def forward(self, u, h, c):
            y, (h, c) = super().forward(u, (h, c))
            return c, h, y

    cell, arguments = Swapped(), [torch.zeros(1, size) for size in (INPUTS, UNITS, UNITS)]
    with pytest.raises(InputError, match="names that pair up"):
        load(export(cell, arguments, tmp_path / "m.onnx", input_names=["a", "b", "d"]))
    for inputs, outputs in [
        ("x h0 c0", "cn hn y"),
        ("input h_in c_in", "c_out h_out output"),
        ("u h c", "newC newH y"),
    ]:
        names = {"input_names": inputs.split(), "output_names": outputs.split()}
        assert kinds(load(export(cell, arguments, tmp_path / "m.onnx", **names))) == ["lstm"]


@pytest.mark.parametrize("last_only", [False, True])
@pytest.mark.parametrize("name", ["convex", "lstm", "packed", "leaky", "GRUCell", "RNNCell"])
def test_unrolled_loops_are_rolled_up(name, last_only, tmp_path):
    cell, plain = CELLS[name][0](), CELLS[name][1]
    model = load(export(Looped(cell, last_only), [torch.zeros(2, STEPS, INPUTS)], tmp_path / "m.onnx"))
    if last_only:
        expected = Looped(cell, True)(torch.tensor(SEQUENCES)).detach()
        shift = -2 if name == "convex" else -1  # Its last output does not depend on the last input.
        np.testing.assert_allclose(
            rollout(model, SEQUENCES.astype(float)).outputs[:, shift], expected, atol=1e-5
        )
    else:
        assert_same(model, Looped(cell), plain)


def test_an_unrolled_loop_keeps_its_learned_start_and_may_fill_a_buffer():
    class Buffered(Stock):
        def forward(self, u):
            state, y = [start.expand(len(u), -1) for start in self.starts], torch.zeros(*u.shape[:2], 1)
            for k in range(u.shape[1]):
                y[:, k], state = super().forward(u[:, k], tuple(state))
            return y

    module = Buffered(nn.LSTMCell)
    module.starts = nn.ParameterList(torch.rand(2, 1, UNITS).unbind())
    assert_same(load(module), module, ["lstm"])


def test_an_unrolled_nnarx():
    class Autoregressive(nn.Sequential):
        def forward(self, u):
            outputs = [torch.zeros(len(u), 1)] * 2
            for now in u.unbind(1):
                outputs.append(super().forward(torch.cat([*outputs[-2:], now], 1)))
            return torch.stack(outputs[2:], 1)

    module = Autoregressive(nn.Linear(2 + INPUTS, 5), nn.Tanh(), nn.Linear(5, 1))
    model = load(module)
    assert_same(model, module, [])
    assert (kinds(model), model.state_size) == (["nnarx"], 2)


def test_a_state_that_is_changed_between_sequences_is_refused(tmp_path):
    class Amplified(Network):
        def forward(self, u, h):
            y, h = super().forward(u, h)
            return y, 1.5 * h

    path = export(
        Amplified(nn.GRU), [torch.zeros(3, STEPS, INPUTS), torch.zeros(1, 3, UNITS)], tmp_path / "m.onnx"
    )
    with pytest.raises(InputError, match="from call to call"):
        load(path)


@pytest.mark.parametrize("odd_step", [0, 2, STEPS - 2, STEPS - 1])
def test_an_unrolled_loop_whose_steps_differ_is_refused(odd_step, tmp_path):
    class Uneven(Stock):
        def forward(self, u):
            states = [torch.zeros(len(u), UNITS)]
            for k in range(u.shape[1]):
                states.append(self.cell(u[:, k], states[-1]) * (2.0 if k == odd_step else 1.0))
            return torch.stack(states[1:])

    with pytest.raises(InputError, match="Export one step"):
        load(export(Uneven(nn.GRUCell), [torch.zeros(2, STEPS, INPUTS)], tmp_path / "m.onnx"))


class Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.step = FusedGru()

    def forward(self, u):
        h, outputs = torch.zeros(u.shape[0], 4), []
        for k in range(u.shape[1]):
            y, h = self.step(u[:, k], h)
            outputs.append(y)
        return torch.stack(outputs, 1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_loop(tmp_path):
    module = Scripted()
    expected = Looped(module.step)
    module.step = torch.jit.trace(module.step, (torch.zeros(1, INPUTS), torch.zeros(1, UNITS)))
    axes = {"input_names": ["u"], "dynamic_axes": {"u": {0: "batch", 1: "time"}}}
    path = export(torch.jit.script(module), [torch.zeros(2, STEPS, INPUTS)], tmp_path / "m.onnx", **axes)
    assert_same(load(path), expected, ["gru_before"])
    [name] = onnx_layers(path)
    assert load(path, ReadOptions(layer=name)).digest == load(path).digest


def test_an_mlp_is_an_nnarx_given_its_lags(tmp_path):
    mlp = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
    path = export(mlp, [torch.zeros(1, 4)], tmp_path / "m.onnx")
    with pytest.raises(InputError, match="--output-lags"):
        load(path)
    model = load(path, ReadOptions(output_lags=2, input_lags=1, regressor="uy-oldest"))
    outputs = [torch.zeros(3, 1)] * 2
    for u in torch.tensor(SEQUENCES).unbind(1):
        outputs.append(mlp(torch.cat([u, *outputs[-2:]], 1)).detach())
    assert_outputs(model, SEQUENCES, torch.stack(outputs[1:-1], 1))
    assert kinds(model) == ["nnarx"]


@pytest.mark.parametrize("name", ["mirrored", "lstm", "packed", "leaky", "LSTMCell"])
def test_live_steps_and_loops(name):
    cell, plain = CELLS[name][0](), CELLS[name][1]
    assert_same(load(cell), Looped(cell), plain)
    assert_same(load(Looped(cell)), Looped(cell), plain)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_live_module_is_read_through_its_forward(layer):
    module = Network(layer, num_layers=2)
    model = load(module)
    assert module.training
    assert model.info.assumptions == (notes.RESET, notes.time_axis(1))
    assert_same(model, module, [LAYERS[layer]] * 2)


def test_a_live_lstm_with_a_projection():
    module = Network(nn.LSTM)
    module.rnn = nn.LSTM(INPUTS, UNITS + 1, 2, batch_first=True, proj_size=UNITS)
    model = load(module)
    assert_same(model, module, [])
    assert model.state_size == 2 * (2 * UNITS + 1)


@pytest.mark.parametrize("state_first", [False, True])
def test_nameless_inputs_of_the_same_sizes_as_the_outputs(state_first, tmp_path):
    class Square(Leaky):
        def forward(self, first, second):
            _, h = super().forward(*((second, first) if state_first else (first, second)))
            return h[:, :INPUTS], h

    cell, arguments = Square(), [torch.zeros(1, INPUTS), torch.zeros(1, UNITS)]
    path = export(cell, arguments[:: -1 if state_first else 1], tmp_path / "m.onnx", input_names=["a", "b"])
    if state_first:
        with pytest.raises(InputError, match="names that pair up"):
            load(path)
    else:
        assert_same(load(path), Looped(cell), [])


def test_a_live_module_that_keeps_its_state_is_left_as_it_was():
    class Streaming(Network):
        hidden = None

        def forward(self, u):
            states, self.hidden = self.rnn(u, self.hidden)
            return states

    module = Streaming(nn.GRU)
    expected = module(torch.tensor(SEQUENCES))
    module.hidden = None
    assert_outputs(load(module), SEQUENCES, expected.detach())
    assert module.hidden is None


def test_example_arguments_settle_what_cannot_be_inferred():
    class Odd(FusedGru):
        def forward(self, state, u, gain):
            return super().forward(gain * u, state)[::-1]

    cell = Odd()
    model = trace_module(cell, torch.zeros(1, UNITS), torch.zeros(1, INPUTS), 1.0)
    cell.__class__ = FusedGru
    assert_same(model, Looped(cell), ["gru_before"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda u: u if u.max() < 100 else -u, "branch on the data"),
        (lambda u: u / u.shape[1], "length of the sequence"),
        (lambda u: u.flip(1), "forwards"),
    ],
)
def test_a_forward_that_a_trace_would_misread_is_refused(change, message):
    class Changed(Network):
        def forward(self, u):
            return super().forward(change(u))

    with pytest.raises(InputError, match=message):
        load(Changed(nn.GRU))


class Remembering(nn.Module):
    def __init__(self, gain=1.0, feedback=0.0):
        super().__init__()
        self.rnn, self.head = nn.GRU(INPUTS, UNITS), nn.Linear(UNITS, 1)
        self.gain, self.feedback, self.hidden, self.last = gain, feedback, None, 0.0

    def forward(self, u):
        states, hidden = self.rnn(u + self.feedback * self.last, self.hidden)
        outputs = self.head(states)
        self.hidden, self.last = self.gain * hidden, outputs[-1]
        return outputs


@pytest.mark.parametrize("example", [None, torch.zeros(1, 1, INPUTS)])
def test_memory_in_attributes_is_read_only_if_it_is_the_state_of_the_layers(example):
    def read(module):
        return load(module) if example is None else trace_module(module, example)

    model = read(Remembering())
    assert model.state_size == UNITS and notes.RESET not in model.info.assumptions
    for module in (Remembering(gain=3.0), Remembering(feedback=1.0)):
        with pytest.raises(InputError, match="keeps values between calls"):
            read(module)


def test_a_parametrised_layer_inside_a_module():
    module = Remembering()
    nn.utils.parametrizations.weight_norm(module.rnn, "weight_hh_l0")
    assert load(module).state_size == UNITS
