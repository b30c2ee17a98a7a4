import numpy as np
import pytest
import torch
from torch import Tensor, nn

from rnncert.models import InputError
from rnncert.models.loading import load
from rnncert.models.options import ReadOptions
from rnncert.models.simulation import rollout

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::UserWarning", "ignore::torch.jit.TracerWarning"
)
INPUTS = torch.tensor(np.random.default_rng(0).uniform(-1, 1, (1, 7, 2)), dtype=torch.float32)
COMPILERS = {"script": torch.jit.script, "trace": lambda net: torch.jit.trace(net, INPUTS)}


@pytest.fixture(params=COMPILERS)
def saved(request, tmp_path):
    torch.manual_seed(0)

    def save(net):
        COMPILERS[request.param](net.eval()).save(tmp_path / "model.pt")
        return tmp_path / "model.pt"

    return save


def assert_gives(model, expected):
    outputs = rollout(model, INPUTS[0].numpy()).outputs
    np.testing.assert_allclose(outputs[-len(expected) :], expected.detach().numpy(), atol=1e-5)


class Plant(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.5, -1.0]))
        self.gain = 3.0
        self.lower = nn.LSTM(2, 4, proj_size=3, num_layers=2, batch_first=True)
        self.upper = nn.RNN(5, 3, nonlinearity="relu", bias=False)
        self.head = nn.Sequential(
            nn.Linear(3, 4), nn.LeakyReLU(0.1, inplace=True), nn.Dropout(), nn.Linear(4, 1)
        )

    def forward(self, inputs):
        start = torch.zeros(2, inputs.size(0), 3), torch.zeros(2, inputs.size(0), 4)
        hidden, _ = self.lower((inputs - self.mean) / self.gain, start)
        hidden, _ = self.upper(torch.cat([torch.tanh(hidden), inputs], -1).transpose(0, 1))
        return 2 * self.head(hidden.transpose(0, 1)) + inputs[:, :, :1]


def test_the_real_forward_is_read(saved):
    net = Plant()
    assert_gives(load(saved(net)), net(INPUTS)[0])


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_a_bare_layer(saved, kind):
    layer = kind(2, 3, batch_first=True)
    assert_gives(load(saved(layer)), layer(INPUTS)[0][0])
    assert_gives(load(torch.jit.script(layer)), layer(INPUTS)[0][0])


class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.fc = nn.GRU(2, 3, num_layers=2, batch_first=True), nn.Linear(3, 1)


class LastStep(Base):
    def forward(self, inputs):
        return self.fc(self.rnn(inputs)[0][:, -1, :])


class FinalState(Base):
    def forward(self, inputs):
        return self.fc(self.rnn(inputs)[1][-1])


@pytest.mark.parametrize("kind", [LastStep, FinalState])
def test_a_model_of_windows_is_described_as_such(saved, kind):
    net = kind()
    model = load(saved(net))
    assert_gives(model, net(INPUTS))
    layout, last, reset = model.info.assumptions
    assert "(batch, time, signals)" in layout and "last step" in last and "zero state at every call" in reset


class Careful(Base):
    def forward(self, inputs):
        assert inputs.dim() == 3
        batch, _, _ = inputs.shape
        start = torch.zeros(2, batch, 3) if self.training else inputs.new_zeros(2, inputs.shape[0], 3)
        return 1 - self.fc(self.rnn(-inputs.float().to(start.device), start)[0])


def test_checks_of_shapes_and_changes_of_device_are_passed_over(saved):
    net = Careful()
    assert_gives(load(saved(net)), net(INPUTS)[0])


class Step(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.fc = nn.LSTMCell(2, 3), nn.Linear(3, 1)

    def forward(self, inputs: Tensor, hidden: Tensor, cell: Tensor):
        hidden, cell = self.cell(inputs, (hidden, cell))
        return self.fc(hidden), hidden, cell


def test_a_step_with_its_state_passed_in():
    net, state = Step(), [torch.zeros(1, 3), torch.zeros(1, 3)]
    model = load(torch.jit.script(net))
    for sample in INPUTS[0]:
        output, *state = net(sample[None], *state)
    assert_gives(model, output)


class Streaming(Base):
    def forward(self, inputs: Tensor, state: Tensor):
        hidden, state = self.rnn(inputs, state)
        return self.fc(hidden), state


def test_a_layer_with_its_state_passed_in():
    net, start = Streaming(), torch.zeros(2, 1, 3)
    for compiled in (torch.jit.script(net), torch.jit.trace(net, (INPUTS, start))):
        model = load(compiled)
        assert not any("zero state" in sentence for sentence in model.info.assumptions)
        assert_gives(model, net(INPUTS, start)[0][0])


class AmplifiedCell(Step):
    def forward(self, inputs: Tensor, hidden: Tensor, cell: Tensor):
        hidden, cell = self.cell(inputs, (hidden, cell))
        return self.fc(hidden), 5 * hidden, cell


class CrossedCell(Step):
    def forward(self, inputs: Tensor, hidden: Tensor, cell: Tensor):
        hidden, cell = self.cell(inputs, (cell, hidden))
        return self.fc(hidden), hidden, cell


@pytest.mark.parametrize("kind", [AmplifiedCell, CrossedCell])
def test_a_state_that_does_not_come_back_as_it_is_is_refused(kind):
    with pytest.raises(InputError, match="does not return"):
        load(torch.jit.script(kind()))


class Integrating(Base):
    def forward(self, inputs):
        return self.fc(self.rnn(inputs)[0]).cumsum(1)


class Reversed(Base):
    def forward(self, inputs):
        return self.rnn(inputs.flip(1))[0]


class Rounded(Base):
    def forward(self, inputs):
        return self.rnn(inputs.long().float())[0]


class Repeated(Base):
    def forward(self, inputs):
        return self.rnn(inputs, self.rnn(inputs)[1])[0]


class Preset(Base):
    def __init__(self):
        super().__init__()
        self.start = nn.Parameter(torch.ones(2, 1, 3))

    def forward(self, inputs):
        return self.rnn(inputs, self.start)[0]


@pytest.mark.parametrize("kind", [Integrating, Reversed, Rounded, Repeated, Preset])
def test_other_code_is_refused_but_the_layer_can_be_named(saved, kind):
    net = kind()
    path = saved(net)
    with pytest.raises(InputError, match=r'Its forward .* --layer with one of "rnn"'):
        load(path)
    assert_gives(load(path, ReadOptions(layer="rnn")), net.rnn(INPUTS)[0][0])


class Classifier(Base):
    def forward(self, inputs):
        return torch.softmax(self.rnn(inputs)[0], -1)


def test_a_head_that_cannot_be_bounded_leaves_the_state(saved):
    model = load(saved(Classifier()))
    assert model.state_size == 6
    assert "softmax" in model.info.no_output_reason


class WrongLastStep(Base):
    def forward(self, inputs):
        return self.fc(self.rnn(inputs)[0][-1])


class MixedAxes(Base):
    def forward(self, inputs):
        hidden = self.rnn(inputs)[0]
        return hidden + hidden.transpose(0, 1)


class ForgottenBatchFirst(Base):
    def __init__(self):
        super().__init__()
        self.upper = nn.GRU(3, 3)

    def forward(self, inputs):
        return self.upper(self.rnn(inputs)[0])[0]


@pytest.mark.parametrize("kind", [WrongLastStep, MixedAxes, ForgottenBatchFirst])
def test_the_batch_is_not_taken_for_time(saved, kind):
    with pytest.raises(InputError, match=r"batch_first|axes may differ"):
        load(saved(kind()))


class Tutorial(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.fc = nn.GRU(2, 3, batch_first=True), nn.Linear(3, 1)

    def forward(self, inputs):
        start = torch.zeros(1, inputs.size(0), 3).requires_grad_()
        return self.fc(self.rnn(inputs, start.detach())[1].view(-1, 3)).clamp(-0.1, 0.1)


def test_everyday_idioms(saved):
    net = Tutorial()
    assert_gives(load(saved(net)), net(INPUTS))


class Sliced(Base):
    def forward(self, inputs):
        return self.rnn(inputs[:, :, -2:])[0]


def test_an_input_size_that_a_slice_hides_is_stated(saved):
    assert "size of its input" in load(saved(Sliced())).info.assumptions[0]


def test_a_traced_batch_norm_is_not_called_damage():
    net = LastStep()
    net.fc = nn.BatchNorm1d(3)
    assert "batch_norm" in load(torch.jit.trace(net.eval(), INPUTS)).info.no_output_reason
