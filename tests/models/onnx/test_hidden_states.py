"""Files that hold a recurrence beside the one that is read, and heads that only look as if they did."""

import numpy as np
import pytest
import torch
from onnx_files import assert_outputs, export, kinds, noise, run
from torch import nn

from rnncert.models import InputError, ReadOptions, load


class Net(nn.Module):
    """A few layers, wired by the function that is given."""

    def __init__(self, wiring):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.cell = nn.GRU(2, 4, batch_first=True), nn.GRUCell(2, 4)
        self.head, self.joint, self.norm = nn.Linear(4, 2), nn.Linear(8, 4), nn.LayerNorm(4)
        self.block = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True, norm_first=True)
        self.lstm, self.wiring = nn.LSTM(2, 4), wiring

    def forward(self, *arguments):
        return self.wiring(self, *arguments)

    def states(self, u):
        return self.layer(u)[0]

    def elman(self, now, state):
        return self.joint(torch.cat([now, state], -1)).sin()

    def encode(self, u):
        return loop(self.cell, u, torch.zeros(1, 4))

    def decode(self, state):
        """Forecast from the last state, with each output fed back."""
        outputs = [self.head(state)]
        for _ in range(3):
            state = self.cell(outputs[-1], state)
            outputs.append(self.head(state))
        return torch.stack(outputs, 1)


def loop(step, sequence, state=None):
    states = [torch.zeros_like(sequence[:, 0]) if state is None else state]
    for k in range(sequence.shape[1]):
        states.append(step(sequence[:, k], states[-1]))
    return torch.stack(states[1:], 1)


def integrate(now, total):
    return 1.5 * total + now


def exported(folder, wiring, *shapes, inputs="", outputs=""):
    examples = [torch.zeros(shape) if isinstance(shape, tuple) else shape for shape in shapes]
    names = {"input_names": inputs.split(), "output_names": outputs.split()}
    return export(Net(wiring), examples, folder / "m.onnx", **names)


LOOPS = {
    "integrator": (2, lambda net, u: loop(integrate, net.states(u))),
    "cell": (2, lambda net, u: loop(net.elman, net.states(u))),
    "after a norm": (3, lambda net, u: loop(integrate, net.norm(net.states(u)))),
    "over the last steps": (20, lambda net, u: loop(net.elman, net.norm(net.states(u))[:, -4:])),
    "cut anew": (6, lambda net, u: sum(1.5**-k * net.states(u).exp()[:, k] for k in range(6))),
    "as a matrix": (6, lambda net, u: torch.ones(6, 6).tril() @ net.states(u)),
    "decoder": (6, lambda net, u: net.decode(net.states(u)[:, -1])),
    "decoder and softmax": (6, lambda net, u: net.decode(net.states(u)[:, -1]).softmax(-1)),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_does_not_pass_for_a_head(name, tmp_path):
    steps, wiring = LOOPS[name]
    path = exported(tmp_path, wiring, (1, steps, 2))
    with pytest.raises(InputError, match=r"would not be checked.*--layer"):
        load(path)
    assert kinds(load(path, ReadOptions(layer="layer/GRU"))) == ["gru_after"]


HEADS = {
    "last step": lambda net, states: net.head(net.norm(states)[:, -1]).softmax(-1),
    "pooling": lambda net, states: torch.cat([states.mean(1), states.amax(1), states[:, -1]], -1).exp(),
    "flattened": lambda net, states: net.joint(states[:, -2:].flatten(1)),
    "attention": lambda net, states: ((states @ states[:, -1, :, None]).softmax(1) * states).sum(1),
    "transformer": lambda net, states: net.block(states),
    "gated": lambda net, states: nn.functional.glu(net.norm(states)),
    "step by step": lambda net, states: loop(lambda now, _: net.head(now), states).softmax(-1),
}


@pytest.mark.parametrize("name", HEADS)
def test_a_head_without_a_state_leaves_the_layer_readable(name, tmp_path):
    model = load(exported(tmp_path, lambda net, u: HEADS[name](net, net.states(u)), (1, 6, 2)))
    assert (kinds(model), model.output) == (["gru_after"], None)


@pytest.mark.parametrize(
    "wiring",
    [
        lambda net, u: net.decode(net.encode(u)[:, -1]),
        lambda net, u: (net.encode(u), loop(integrate, u)[:, -1].softmax(-1)),
        lambda net, u: (net.encode(u), loop(net.elman, net.encode(u))[:, -1]),
    ],
)
def test_a_second_loop_in_an_unrolled_graph_is_not_dropped(wiring, tmp_path):
    with pytest.raises(InputError, match="would not be checked"):
        load(exported(tmp_path, wiring, (1, 6, 2)))


@pytest.mark.parametrize("names", [{}, {"inputs": "u h", "outputs": "y h_next"}])
def test_an_output_that_equals_the_state_does_not_hide_a_change_between_calls(names, tmp_path):
    def wiring(net, u, h):
        y, h = net.layer(u, h)
        return y, 3 * h

    path = exported(tmp_path, wiring, (1, 1, 2), (1, 1, 4), **names)
    if names:
        assert kinds(load(path)) != ["gru_after"]
    else:
        with pytest.raises(InputError, match="names that pair up"):
            load(path)


def test_states_that_return_under_each_other_s_names_are_swapped(tmp_path):
    def wiring(net, u, h, c):
        y, (h, c) = net.lstm(u, (h, c))
        return net.head(y), c, h

    shapes = [(1, 1, 2), (1, 1, 4), (1, 1, 4)]
    assert kinds(load(exported(tmp_path, wiring, *shapes, inputs="u h0 c0", outputs="y cn hn"))) == ["lstm"]
    assert kinds(load(exported(tmp_path, wiring, *shapes, inputs="u h0 c0", outputs="y hn cn"))) != ["lstm"]


def reset_cell(net, u, h):
    y, (h, _) = net.lstm(u, (h, torch.zeros_like(h)))
    return net.head(y), h


def shared_start(net, u, h):
    y, (h, _) = net.lstm(u, (h, h))
    return net.head(y), h


def shared_cell(net, u, c):
    y, (_, c) = net.lstm(u, (c, c))
    return net.head(y), c


@pytest.mark.parametrize("wiring", [reset_cell, shared_start, shared_cell])
def test_a_step_carries_only_what_it_returns(wiring, tmp_path):
    path = exported(tmp_path, wiring, (1, 1, 2), (1, 1, 4), inputs="u h", outputs="y h_next")
    inputs, state, outputs = noise(1, 4, 2), np.zeros((1, 1, 4)), []
    for now in inputs[0]:
        output, state = run(path, now[None, None], state)
        outputs.append(output)
    assert_outputs(load(path), inputs, np.hstack(outputs))


def test_a_state_that_is_reset_for_each_window_is_named(tmp_path):
    model = load(exported(tmp_path, reset_cell, (6, 1, 2), (1, 1, 4), inputs="u h", outputs="y h_next"))
    assert any('resets "lstm/LSTM.c"' in line for line in model.info.assumptions)


@pytest.mark.parametrize(
    ("memory", "update"),
    [
        (torch.zeros(1, 2), lambda angle, y: angle + y.sin()),
        (torch.zeros(1, 2, dtype=torch.bool), lambda alarm, y: alarm | (y > 0)),
    ],
)
def test_a_head_that_cannot_be_read_may_not_return_an_input(memory, update, tmp_path):
    def wiring(net, u, memory):
        return update(memory, net.head(net.states(u)[:, -1]))

    with pytest.raises(InputError, match="would not be checked"):
        load(exported(tmp_path, wiring, (1, 6, 2), memory))


def test_an_input_that_may_be_the_only_state_is_pointed_out(tmp_path):
    def wiring(net, position, u):
        return position + net.head(net.states(u)[:, -1])

    model = load(exported(tmp_path, wiring, (1, 2), (1, 6, 2), inputs="position u"))
    assert any("name it 'position_next'" in line for line in model.info.assumptions)


def test_an_input_is_no_state_because_an_output_has_its_size(tmp_path):
    def step(net, u, disturbance, h):
        h = net.cell(u + disturbance, h)
        return net.head(h), h

    def window(net, u, start):
        return net.head(loop(net.cell, u, start.expand(1, 4)))

    for wiring, *shapes in [(step, (1, 2), (1, 1), (1, 4)), (window, (1, 2, 2), (1, 1))]:
        with pytest.raises(InputError, match="names that pair up"):
            load(exported(tmp_path, wiring, *shapes))


class Latching(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.Linear(2, 2)

    def forward(self, u):
        h, alarm = torch.zeros(1, 2), torch.zeros(1, 2) > 0
        for k in range(u.shape[1]):
            h = (self.cell(h) + u[:, k]).tanh()
            alarm = torch.logical_or(alarm, h > 0)
        return alarm


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_flag_that_a_loop_carries_may_be_a_state(tmp_path):
    path = export(torch.jit.script(Latching()), [torch.zeros(1, 6, 2)], tmp_path / "m.onnx")
    with pytest.raises(InputError, match="flags that depend on the data"):
        load(path)


@pytest.mark.parametrize("change", [lambda u: u - u.mean(1, keepdim=True), lambda u: u.flip(1)])
def test_a_refused_module_is_not_read_with_its_features_in_the_place_of_time(change):
    class Changed(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.GRU(2, 4, batch_first=True)

        def forward(self, u, h=None):
            return self.layer(change(u), h)

    with pytest.raises(InputError, match="forwards"):
        load(Changed())


@pytest.mark.parametrize(("gain", "inputs"), [(1, 2), (3, 12)])
def test_an_unrolled_graph_that_returns_only_its_changed_state_is_one_step(gain, inputs, tmp_path):
    def wiring(net, u, h):
        return gain * loop(net.cell, u, h)[:, -1]

    path = exported(tmp_path, wiring, (1, 6, 2), (1, 4), inputs="u h", outputs="h_next")
    assert load(path).input_size == inputs
