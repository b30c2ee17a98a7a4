import numpy as np
import pytest
import torch
from torch import nn

from rnncert.models import InputError
from rnncert.models.loading import load
from rnncert.models.options import ReadOptions
from rnncert.models.simulation import rollout

INPUTS = torch.tensor(np.random.default_rng(0).uniform(-3, 3, (10, 2)))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_gives(model, expected, initial=None):
    outputs = rollout(model, INPUTS.numpy(), initial).outputs
    np.testing.assert_allclose(outputs, expected.detach().numpy(), atol=1e-7)


@pytest.mark.parametrize("as_weights", [False, True])
@pytest.mark.parametrize("cell", [nn.RNNCell, nn.GRUCell, nn.LSTMCell])
def test_cells_agree_from_a_non_zero_state(cell, as_weights):
    cell = cell(2, 3).double()
    start = torch.randn(6 if isinstance(cell, nn.LSTMCell) else 3, dtype=torch.float64)
    state, outputs = (start[:3], start[3:]) if len(start) == 6 else start, []
    for sample in INPUTS:
        state = cell(sample, state)
        outputs.append(state[0] if len(start) == 6 else state)
    model = load(cell.state_dict(), ReadOptions(nonlinearity="tanh")) if as_weights else load(cell)
    assert_gives(model, torch.stack(outputs), start.numpy())


@pytest.mark.parametrize(
    "between",
    [
        *(
            nn.Tanh(),
            nn.Sigmoid(),
            nn.ReLU(),
            nn.ReLU6(),
            nn.LeakyReLU(0.2),
            nn.ELU(0.5),
            nn.Hardtanh(-0.2, 0.4),
        ),
        *(
            nn.Hardsigmoid(),
            nn.Softsign(),
            nn.SiLU(),
            nn.PReLU(4),
            nn.Identity(),
            nn.Dropout(),
            nn.BatchNorm1d(4),
        ),
    ],
    ids=lambda module: type(module).__name__,
)
def test_stock_layers_in_a_sequential(between):
    net = nn.Sequential(nn.Sequential(nn.Linear(2, 4), between), nn.GRU(4, 3)).double()
    net(5 * INPUTS)  # Gives the batch norm some statistics.
    assert_gives(load(net), net.eval()(INPUTS)[0])


def test_a_parametrised_weight_is_read_as_it_acts():
    layer = nn.utils.parametrizations.weight_norm(nn.GRU(2, 3), "weight_hh_l0").double()
    layer.parametrizations.weight_hh_l0.original0.data *= 3
    assert_gives(load(layer), layer(INPUTS)[0])


def test_reading_does_not_advance_a_spectral_norm():
    layer = nn.utils.parametrizations.spectral_norm(nn.GRU(2, 3), "weight_hh_l0")
    layer.parametrizations.weight_hh_l0.original.data.normal_()
    assert load(layer).digest == load(layer).digest


def test_the_reset_and_the_axis_of_time_are_stated():
    reset, layout = load(nn.GRU(2, 3, batch_first=True)).info.assumptions
    assert "zero state at every call" in reset and "(batch, time, signals)" in layout


def test_wrappers_and_containers():
    layers = nn.ModuleDict({"rnn": nn.RNN(2, 3, nonlinearity="relu"), "head": nn.Linear(3, 1)}).double()
    hidden = layers["rnn"](INPUTS)[0]
    assert_gives(load(nn.DataParallel(layers["rnn"])), hidden)
    assert_gives(load(layers), layers["head"](hidden))


def test_a_child_that_the_stock_forward_never_calls_is_left_out():
    layer = nn.GRU(2, 3).double()
    layer.unused = nn.Tanh()
    assert_gives(load(layer), layer(INPUTS)[0])


def test_a_head_that_cannot_be_bounded_leaves_the_state():
    model = load(nn.Sequential(nn.GRU(2, 3), nn.LayerNorm(3)))
    assert (model.state_size, model.output) == (3, None)
    with pytest.raises(InputError, match='feeds the recurrent layer "1"'):
        load(nn.Sequential(nn.LayerNorm(2), nn.GRU(2, 3)))


class Amplified(nn.GRUCell):
    def forward(self, inputs, state):
        return super().forward(10 * inputs, state)


def hooked():
    cell = nn.GRUCell(2, 3)
    cell.register_forward_pre_hook(lambda _, arguments: (10 * arguments[0], arguments[1]))
    return cell


@pytest.mark.parametrize("make", [lambda: Amplified(2, 3), hooked])
def test_a_changed_forward_is_never_taken_for_the_stock_one(make):
    cell = make()
    state, outputs = torch.zeros(1, 3), []
    for sample in INPUTS.float():
        outputs.append(state := cell(sample[None], state))
    np.testing.assert_allclose(rollout(load(cell), INPUTS).outputs, torch.cat(outputs).detach(), atol=1e-5)


def test_a_stock_part_of_a_custom_module():
    class Integrating(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = nn.LSTM(2, 3)

        def forward(self, inputs):
            return self.rnn(inputs)[0].cumsum(0)

    net = Integrating().double()
    model = load(net, ReadOptions(layer="rnn"))
    assert model.info.part == "rnn"
    assert_gives(model, net.rnn(INPUTS)[0])
    with pytest.raises(InputError, match='Choose among "rnn"'):
        load(net, ReadOptions(layer="lstm"))
