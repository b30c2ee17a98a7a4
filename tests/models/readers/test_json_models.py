import json

import numpy as np
import pytest
import torch
from torch import nn

from rnncert.models import InputError
from rnncert.models.inspection import inspect
from rnncert.models.loading import load
from rnncert.models.options import ReadOptions
from rnncert.models.saved import save
from rnncert.models.simulation import rollout

INPUTS = torch.tensor(np.random.default_rng(0).uniform(-1, 1, (9, 2)))


@pytest.fixture
def read(tmp_path):
    torch.manual_seed(0)

    def write_and_load(document):
        (tmp_path / "model.json").write_text(json.dumps(document, default=torch.Tensor.tolist), "utf-8-sig")
        return load(tmp_path / "model.json")

    return write_and_load


def assert_gives(model, expected):
    np.testing.assert_allclose(rollout(model, INPUTS).outputs, expected.detach(), atol=1e-12)


@pytest.mark.parametrize("skip", [0, 1])
@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_an_amplifier_model_takes_its_cell_and_skip_from_model_data(read, kind, skip):
    net = nn.ModuleDict({"rec": getattr(nn, kind)(2, 3), "lin": nn.Linear(3, 1)}).double()
    described = {"model": "SimpleRNN", "unit_type": kind, "skip": skip}
    model = read({"model_data": described, "state_dict": net.state_dict()})
    assert_gives(model, net["lin"](net["rec"](INPUTS)[0]) + skip * INPUTS[:, :1])


def test_a_plain_state_dict(read):
    layer = nn.GRU(2, 1).double()
    assert_gives(read(layer.state_dict()), layer(INPUTS)[0])


def test_a_saved_graph_is_told_from_other_json(tmp_path):
    model = load(nn.LSTM(2, 3))
    save(model, tmp_path / "model.json")
    assert (
        load(tmp_path / "model.json").digest == inspect(tmp_path / "model.json").model.digest == model.digest
    )
    with pytest.raises(InputError, match="no parts"):
        load(tmp_path / "model.json", ReadOptions(layer="lstm"))


def test_a_ragged_tensor_is_not_taken_for_a_missing_one(read):
    weights = nn.GRU(2, 1).state_dict() | {"fc.weight": [[1.0]], "fc.bias": [[1.0], 2.0]}
    with pytest.raises(InputError, match=r'"fc.bias"'):
        read(weights)


def rtneural(*layers, **extra):
    return {"in_shape": [None, None, 2], "layers": list(layers), **extra}


def as_rtneural(layer):
    """RTNeural keeps Keras's layout: transposed, and a GRU's gates in the order z, r, h."""
    is_gru = isinstance(layer, nn.GRU)
    order = [1, 0, 2] if is_gru else [0, 1, 2, 3]
    kernel, recurrent, *biases = (
        torch.cat([p.chunk(len(order))[i] for i in order]) for p in layer.parameters()
    )
    return {
        "type": "gru" if is_gru else "lstm",
        "activation": "tanh",
        "shape": [None, None, layer.hidden_size],
        "weights": [kernel.T, recurrent.T, torch.stack(biases) if is_gru else sum(biases)],
    }


@pytest.mark.parametrize("units", [1, 2, 3])
def test_rtneural(read, units):
    convolution, head = nn.Conv1d(2, 2, 2, dilation=3).double(), nn.Linear(units, 1).double()
    gru, lstm = nn.GRU(2, units).double(), nn.LSTM(units, units).double()
    filters = [convolution.weight.permute(2, 1, 0), convolution.bias]
    document = rtneural(
        {"type": "conv1d", "activation": "relu", "dilation": [3], "kernel_size": [2], "weights": filters},
        as_rtneural(gru),
        as_rtneural(lstm),
        {"type": "dense", "activation": "sigmoid", "weights": [head.weight.T, head.bias]},
        in_skip=1,
    )
    filtered = convolution(nn.functional.pad(INPUTS.T, (3, 0))).T.relu()
    assert_gives(read(document), head(lstm(gru(filtered)[0])[0]).sigmoid() + INPUTS[:, :1])


@pytest.mark.parametrize(
    ("change", "message"), [({"activation": "relu"}, "would run tanh"), ({"type": "x"}, "kind")]
)
def test_what_rtneural_would_not_run_is_refused(read, change, message):
    with pytest.raises(InputError, match=message):
        read(rtneural(as_rtneural(nn.GRU(2, 2)) | change))


def test_a_recnet_is_not_read_without_its_skip(read):
    net = nn.ModuleDict({"rec": nn.GRU(2, 3), "lin": nn.Linear(3, 1)})
    with pytest.raises(InputError, match=r"skip connections.*--layer"):
        read({"model_data": {"model": "RecNet", "skip": 0}, "state_dict": net.state_dict()})
