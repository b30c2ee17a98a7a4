import json

import pytest
import torch
from torch import nn

from rnncert.cli.main import main


@pytest.fixture
def save(tmp_path):
    def write(**modules):
        torch.save(nn.ModuleDict(modules).state_dict(), tmp_path / "model.pt")
        return str(tmp_path / "model.pt")

    return write


def test_a_model_that_is_read_whole(save, tmp_path, capsys):
    path = save(rnn=nn.LSTM(2, 3, num_layers=2), fc=nn.Linear(3, 1))
    assert main(["inspect", path, "--json", str(tmp_path / "out.json")]) == 0
    text, document = capsys.readouterr().out, json.loads((tmp_path / "out.json").read_text())
    for phrase in ("2 layers of LSTM, 2 to 3 units", "input -> rnn -> fc -> output", "agree with torch"):
        assert phrase in text
    assert document["parts"] == ["rnn", "rnn.l0", "rnn.l1"]
    assert [block["size"] for block in document["model"]["states"]] == [3, 3, 3, 3]


def test_a_model_of_which_only_a_part_can_be_read(save, capsys):
    path = save(conv=nn.Conv1d(1, 2, 3), rnn=nn.GRU(2, 3))
    assert main(["inspect", path]) == 0
    assert "cannot be checked whole" in capsys.readouterr().out
    assert main(["inspect", path, "--layer", "rnn"]) == 0
    assert 'only the part "rnn"' in capsys.readouterr().out.splitlines()[0]
    assert main(["inspect", path, "--layer", "conv"]) == 2


def test_a_model_of_which_nothing_can_be_read(save, capsys):
    assert main(["inspect", save(rnn=nn.GRU(2, 3, bidirectional=True))]) == 2
    assert "bidirectional" in capsys.readouterr().err
