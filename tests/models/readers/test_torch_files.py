import argparse
import collections
import io
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

from rnncert.models import InputError
from rnncert.models.loading import load, read_arrays
from rnncert.models.options import ReadOptions
from rnncert.models.readers.torch import recurrent
from rnncert.models.simulation import rollout

INPUTS = np.random.default_rng(0).uniform(-1, 1, (12, 2))
LAYERS = {
    "tanh": lambda: nn.RNN(2, 3),
    "relu": lambda: nn.RNN(2, 3, nonlinearity="relu", num_layers=2),
    "gru": lambda: nn.GRU(2, 3),
    "gru without bias": lambda: nn.GRU(2, 3, bias=False),
    "deep gru": lambda: nn.GRU(2, 3, num_layers=11),
    "lstm": lambda: nn.LSTM(2, 3, num_layers=2),
    "projected lstm": lambda: nn.LSTM(2, 5, proj_size=3, num_layers=2),
}
SAVERS = {
    "zip": lambda net, path: torch.save(net.state_dict(), path),
    "legacy": lambda net, path: torch.save(net.state_dict(), path, _use_new_zipfile_serialization=False),
    "protocol 4": lambda net, path: torch.save(net.state_dict(), path, pickle_protocol=4),
    "parameters": lambda net, path: torch.save(dict(net.named_parameters()), path),
    "safetensors": lambda net, path: safetensors.torch.save_file(net.state_dict(), path),
    "parallel": lambda net, path: torch.save(nn.DataParallel(net).state_dict(), path),
    "whole": torch.save,
    "whole legacy": lambda net, path: torch.save(net, path, _use_new_zipfile_serialization=False),
}


class Net(nn.Module):
    def __init__(self, layer=None):
        super().__init__()
        self.rnn, self.fc = layer or nn.GRU(2, 3), nn.Linear(3, 1)

    def forward(self, inputs):
        return self.fc(self.rnn(inputs)[0])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.bin"


def assert_same(model, net):
    expected = net(torch.tensor(INPUTS)).detach().numpy()
    np.testing.assert_allclose(rollout(model, INPUTS).outputs, expected, atol=1e-12)


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize("kind", LAYERS)
def test_every_layer_in_every_container_agrees_with_torch(kind, saver, path):
    net = Net(LAYERS[kind]())
    SAVERS[saver](net, path)
    named = kind in ("tanh", "relu") and "whole" not in saver
    model = load(path, ReadOptions(nonlinearity=kind if named else None))
    assert_same(model, net.double())
    assert "input -> rnn -> fc -> output" in model.info.assumptions[0]
    assert "agree with torch" in model.info.replay


@pytest.mark.parametrize("saver", ["zip", "legacy", "safetensors"])
@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions_are_read_exactly(precision, saver, path):
    net = Net().to(precision)
    SAVERS[saver](net, path)
    assert_same(load(path), net.double())


def test_views_of_one_cuda_storage(path):
    """cuDNN keeps all the weights of a layer in one buffer."""
    net, buffer = Net(), torch.randn(200)
    for offset, parameter in zip(range(3, 200, 30), net.parameters(), strict=False):
        parameter.data = buffer[offset : offset + parameter.numel()].view(parameter.shape[::-1]).t()
    torch.save(net.state_dict(), stream := io.BytesIO())
    with zipfile.ZipFile(stream) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:0"))
    assert b"cuda:0" in path.read_bytes()
    assert_same(load(path), net.double())


def test_a_training_checkpoint_is_searched_for_its_model(path):
    net = Net()
    optimiser = torch.optim.Adam(net.parameters())
    net(torch.ones(3, 2)).sum().backward()
    optimiser.step()
    checkpoint = {
        "epoch": 3,
        "state_dict": {f"model._orig_mod.{key}": value for key, value in net.state_dict().items()},
        "optimizer_states": [optimiser.state_dict()],
        "hyper_parameters": argparse.Namespace(folder=path, scale=np.ones(2)),
        "callbacks": collections.defaultdict(list, best=torch.tensor(0.1)),
        "input_mean": torch.zeros(2),
        "input_scale": np.ones(2),
    }
    torch.save(checkpoint, path)
    for source in (path, checkpoint):
        model = load(source)
        assert_same(model, net.double())
        assert any('"input_mean", "input_scale"' in sentence for sentence in model.info.assumptions)
    for name in ("model.rnn", "state_dict.model.rnn"):
        assert load(path, ReadOptions(layer=name)).output_size == 3


def test_two_models_in_one_file_need_a_choice():
    first, second = Net(), Net()
    checkpoint = {"model": first.state_dict(), "ema": second.state_dict()}
    with pytest.raises(InputError, match=r'--layer with one of .*"ema"'):
        load(checkpoint)
    model = load(checkpoint, ReadOptions(layer="ema"))
    assert model.info.part == "ema"
    assert_same(model, second.double())


def test_a_part_named_like_a_log_is_not_passed_over():
    checkpoint = {"plant": Net().state_dict(), "history_encoder": {"inner": Net().state_dict()}}
    with pytest.raises(InputError, match="history_encoder"):
        load(checkpoint)


def test_one_layer_of_a_stack():
    model = load(Net(nn.LSTM(2, 3, num_layers=2)).state_dict(), ReadOptions(layer="rnn.l1"))
    assert (model.input_size, model.state_size) == (3, 6)


def test_the_activation_of_an_rnn_is_asked_for():
    with pytest.raises(InputError, match="--nonlinearity"):
        load(nn.RNN(2, 3).state_dict())


def test_a_deep_head_has_no_outputs_until_its_activation_is_named(path):
    net = Net()
    net.fc = nn.Sequential(nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 1))
    SAVERS["safetensors"](net, path)
    model = load(path)
    assert model.output is None
    assert "--head-activation" in model.info.no_output_reason
    assert_same(load(path, ReadOptions(head_activation="relu")), net.double())


def test_an_activation_in_a_pickled_module_is_not_dropped(path):
    net = Net()
    net.fc = nn.Sequential(nn.Linear(3, 1), nn.Sigmoid())
    torch.save(net, path)
    assert load(path).output is None


def test_a_pickled_sequential_needs_no_assumed_wiring(path):
    net = nn.Sequential(nn.Linear(2, 4), nn.LeakyReLU(0.3), nn.RNN(4, 3, nonlinearity="relu")).double()
    torch.save(net, path)
    reset, layout = load(path).info.assumptions
    assert "zero state at every call" in reset and "(time, batch, signals)" in layout
    assert_same(load(path), lambda inputs: net(inputs)[0])


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ({"rnn": nn.GRU(2, 3, bidirectional=True)}, "bidirectional"),
        ({"rnn": nn.GRU(2, 3), "norm": nn.LayerNorm(3)}, '"norm.weight"'),
        ({"first": nn.Linear(2, 4), "rnn": nn.GRU(4, 3)}, "how the layers"),
        ({"first": nn.Linear(3, 3), "rnn": nn.GRU(3, 3)}, "how the layers"),
        ({"rnn": nn.GRU(3, 3), "proj_in": nn.Linear(3, 3)}, "how the layers"),
        ({"left": nn.GRU(3, 3), "right": nn.GRU(3, 3)}, "how the layers"),
        ({"rnn": nn.GRU(2, 3), "mean": nn.Linear(3, 1), "spread": nn.Linear(3, 1)}, "how the layers"),
        ({"rnn": parametrizations.orthogonal(nn.GRU(2, 3), "weight_hh_l0")}, "belong to no stock"),
        ({"fc": nn.Linear(2, 3)}, "no recurrent layer"),
    ],
)
def test_what_cannot_be_placed_is_refused(modules, message):
    with pytest.raises(InputError, match=message):
        load(nn.ModuleDict(modules).state_dict())


def test_a_named_layer_is_read_whatever_stands_beside_it():
    weights = Net().state_dict() | {"scale": torch.ones(2)}
    with pytest.raises(InputError, match='"scale"'):
        load(weights)
    assert load(weights, ReadOptions(layer="rnn")).state_size == 3
    with pytest.raises(InputError, match=r'no recurrent layer "gru". Choose among "rnn"'):
        load(weights, ReadOptions(layer="gru"))
    with pytest.raises(InputError, match='"peephole"'):
        load(weights | {"rnn.peephole": torch.ones(3)}, ReadOptions(layer="rnn"))


def test_weights_that_are_not_finite_are_refused():
    weights = Net().state_dict()
    weights["rnn.bias_hh_l0"][0] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        load(weights)


class Call:
    def __init__(self, function, argument):
        self.call = function, (argument,)

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("save", [torch.save, lambda value, path: path.write_bytes(pickle.dumps(value))])
def test_a_call_in_a_pickle_is_refused(save, path, tmp_path):
    save({"model": Net().state_dict(), "extra": Call(os.mkdir, str(tmp_path / "made"))}, path)
    with pytest.raises(InputError, match="Nothing was run"):
        load(path)
    assert not (tmp_path / "made").exists()


def test_a_call_that_looks_harmless_is_not_made_either(path, tmp_path):
    torch.save({"model": Net().state_dict(), "extra": Call(type(path).touch, tmp_path / "made")}, path)
    assert load(path).state_size == 3
    assert not (tmp_path / "made").exists()


def test_replay_stops_a_misreading(monkeypatch):
    split = recurrent.split_gates
    monkeypatch.setattr(recurrent, "split_gates", lambda *arguments: split(*arguments)[::-1])
    with pytest.raises(InputError, match="differs from torch"):
        load(nn.LSTM(2, 3).state_dict())


def test_reading_leaves_the_random_state_alone():
    net, before = Net(), torch.get_rng_state()
    load(net.state_dict())
    assert torch.equal(before, torch.get_rng_state())


def test_files_are_read_without_torch(path):
    torch.save(Net().state_dict(), path)
    script = "import sys, rnncert.models.loading as m; m.load(sys.argv[1]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_read_arrays_gives_every_tensor(path):
    torch.save(
        {"cell": {"kernel": torch.eye(2, dtype=torch.half)}, "mean": [torch.ones(3)], "epoch": 1}, path
    )
    arrays = read_arrays(path)
    assert {key: value.tolist() for key, value in arrays.items()} == {
        "cell.kernel": [[1, 0], [0, 1]],
        "mean.0": [1, 1, 1],
    }


def test_a_layer_past_the_limit_is_refused():
    weights = {"weight_ih": np.zeros((1025, 1)), "weight_hh": np.zeros((1025, 1025))}
    with pytest.raises(InputError, match="limit is 1,024"):
        load(weights, ReadOptions(nonlinearity="tanh"))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("saver", ["zip", "safetensors"])
@pytest.mark.parametrize(
    "change",
    [
        lambda layer, name: prune.l1_unstructured(layer, name, 0.5),
        lambda layer, name: nn.utils.weight_norm(layer, name, dim=None),
        lambda layer, name: parametrizations.weight_norm(layer, name, dim=0),
        lambda layer, name: parametrizations.weight_norm(layer, name, dim=1),
        nn.utils.spectral_norm,
        parametrizations.spectral_norm,
    ],
)
def test_pruned_and_normalised_weights(change, saver, path):
    net = Net().double()
    change(net.rnn, "weight_hh_l0")
    change(net.fc, "weight")
    for parameter in net.parameters():
        parameter.data.uniform_(-1, 1)
    SAVERS[saver](net.eval(), path)
    model = load(path)
    assert_same(model, net)
    assert sum("from its stored parts" in sentence for sentence in model.info.assumptions) == 2


def test_an_optimiser_is_passed_over_under_any_name_and_scalers_are_named(path):
    net = Net().double()
    optimiser = torch.optim.Adam(net.parameters())
    net(torch.tensor(INPUTS)).sum().backward()
    optimiser.step()
    averaged = torch.optim.swa_utils.AveragedModel(net).state_dict()
    torch.save({"net": averaged, "adam": optimiser.state_dict(), "live": optimiser, "u_std": 2.0}, path)
    assert_same(load(path), net)
    assert 'The entries "u_std" lie outside' in load(path).info.assumptions[1]


def test_an_option_does_not_hide_an_activation_that_the_file_holds(path):
    net = Net()
    net.fc = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 1))
    torch.save(net.double(), path)
    assert_same(load(path, ReadOptions(head_activation="tanh")), net)
    assert load(path, ReadOptions(head_activation="relu")).output is None
    net.fc.append(nn.Sigmoid())
    torch.save(net, path)
    assert load(path, ReadOptions(head_activation="tanh")).output is None


def test_a_tensor_with_its_sign_stored_apart_is_refused(path):
    torch.save({key: (1j * value).conj().imag for key, value in Net().state_dict().items()}, path)
    with pytest.raises(InputError, match="resolve_neg"):
        load(path)
