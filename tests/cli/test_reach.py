import json
import shlex

import numpy as np
import pytest
from random_models import random_model

from rnncert.cli.main import main
from rnncert.models.writers.onnx import to_onnx

MODEL = random_model("gru_after", inputs=2, outputs=2, scale=0.2)
REACH = ["reach", "plant.onnx", "--input-range", "-1:1", "--horizon", "40"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plant.onnx").write_bytes(to_onnx(MODEL))
    np.savetxt("log.csv", np.sin(np.arange(200).reshape(-1, 2)), delimiter=",", header="a,b", comments="")
    return tmp_path


def run(folder, *flags):
    return main([*REACH, "--json", "out.json", *flags]), json.loads((folder / "out.json").read_text())


def test_the_json_holds_three_nested_boxes(folder):
    code, document = run(folder)
    assert (code, document["format"], document["samples"], document["safety"]) == (0, 1, 2126, None)
    ends = np.array([document[key] for key in ("sampled", "attained", "guaranteed")])
    assert ends.shape == (3, 2, 2)
    assert np.all(np.diff(ends, axis=0) * [-1, 1] >= 0)


@pytest.mark.parametrize("names", [None, ("flow", "heat"), ("=a", "b, c"), ("1", "2")])
def test_a_violation_is_saved_and_the_printed_command_replays_it(folder, capsys, names):
    (folder / "plant.onnx").write_bytes(to_onnx(MODEL.with_info(input_names=names)))
    limit = run(folder)[1]["attained"][1][1] - 1e-4
    code, document = run(folder, "--safe-outputs", f"-inf:inf,-inf:{limit}", "--distribution", "noise")
    lines = capsys.readouterr().out.splitlines()
    assert (code, document["safety"]) == (1, "unsafe")
    assert document["sampled"][1][1] < limit
    assert main([*shlex.split(lines[-1])[1:], "-o", "replay.csv"]) == 0
    replayed = np.loadtxt("replay.csv", delimiter=",", skiprows=1, ndmin=2)
    assert replayed[document["violation"]["step"], 1] == document["violation"]["value"] > limit


def test_safe_verdicts_and_their_exit_codes(folder, capsys):
    assert run(folder, "--safe-outputs", "-99:99", "--require", "proved")[0] == 0
    assert "SAFE by proof" in capsys.readouterr().out.splitlines()[0]
    snug = ",".join(f"{low - 1e-3}:{high + 1e-3}" for low, high in run(folder)[1]["attained"])
    assert run(folder, "--safe-outputs", snug)[0] == 0
    assert run(folder, "--safe-outputs", snug, "--require", "proved")[0] == 1
    assert "SAFE at ε = 0.01" in capsys.readouterr().out
    assert not list(folder.glob("*violation*"))


@pytest.mark.parametrize(
    ("flags", "described"),
    [
        ("--hold 5:10 --rate-limit 0.1,0.2", "5 to 10 samples"),
        ("--band 0.01:0.1 --tones 3", "3 tones"),
        ("--data log.csv --inputs a,b", "100 recorded samples"),
    ],
)
def test_flags_choose_the_distribution(folder, flags, described):
    assert described in run(folder, *flags.split())[1]["distribution"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--hold 5 --distribution noise", "both steps and noise"),
        ("--hold soon", "Cannot read --hold"),
        ("--distribution data", "Give --data"),
        ("--data log.csv --inputs a", "one column for each input"),
        ("--data log.csv --inputs a,b --violation log.csv", "would replace"),
        ("--epsilon 2", "between 0 and 1"),
        ("--safe-outputs 0:1,0:1,0:1", "needs 2"),
    ],
)
def test_bad_flags_exit_2_with_a_message(capsys, flags, message):
    assert main([*REACH, *flags.split()]) == 2
    assert message in capsys.readouterr().err
