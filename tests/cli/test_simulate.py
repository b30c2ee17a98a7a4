import numpy as np
import pytest
import torch

from rnncert.cli.main import main
from rnncert.models import load, read_state


@pytest.fixture
def layer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    layer = torch.nn.RNN(1, 2, nonlinearity="relu")
    torch.save(layer.state_dict(), "rnn.pt")
    (tmp_path / "data.csv").write_text("time,u\n0,1\n1,1\n2,1\n")
    return layer


COMMAND = ["simulate", "rnn.pt", "data.csv", "--inputs", "u", "--nonlinearity", "relu"]


def test_the_output_has_no_shift_and_starts_from_the_given_state(layer, tmp_path):
    (tmp_path / "state.csv").write_text("0.5,2\n")
    assert main([*COMMAND, "--initial-state", "state.csv", "--final-state", "end.csv", "-o", "out.csv"]) == 0
    expected = layer(torch.ones(3, 1), torch.tensor([[0.5, 2]]))[0].detach()
    assert (tmp_path / "out.csv").read_text().startswith("y1,y2\n")
    np.testing.assert_allclose(np.loadtxt("out.csv", delimiter=",", skiprows=1), expected, atol=1e-6)
    np.testing.assert_allclose(np.loadtxt("end.csv", delimiter=",", skiprows=1), expected[-1], atol=1e-6)


def test_standard_output_holds_only_the_table(layer, capsys):
    assert main(COMMAND) == 0
    printed = capsys.readouterr()
    assert len(printed.out.splitlines()) == 4
    assert "Assumed: Bare weights" in printed.err


def test_the_data_is_not_overwritten(layer, tmp_path):
    assert main([*COMMAND, "-o", "data.csv"]) == 2
    assert (tmp_path / "data.csv").read_text().startswith("time,u")


@pytest.mark.parametrize(
    "text", ['{"names": ["rnn.h[1]", "rnn.h[0]"], "initial_state": [2, 0.5]}', "rnn.h[1];rnn.h[0]\n2;0,5\n"]
)
def test_the_names_in_a_state_file_give_its_order(layer, tmp_path, text):
    (tmp_path / "state").write_text(text, encoding="utf-8-sig")
    assert read_state("state", load(layer)).tolist() == [0.5, 2]


def test_only_the_final_state_may_replace_the_initial_one(layer, tmp_path):
    (tmp_path / "state.csv").write_text("0.5,2\n")
    assert main([*COMMAND, "--initial-state", "state.csv", "-o", "state.csv"]) == 2
    assert main([*COMMAND, "--initial-state", "state.csv", "--final-state", "state.csv"]) == 0
