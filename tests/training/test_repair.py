import json
from pathlib import Path

import numpy as np
import pytest
from random_models import random_model

from rnncert.cli.main import main
from rnncert.models import Box, GraphBuilder, InputError, cells, load, nonlinearities
from rnncert.models.simulation import respond
from rnncert.training import repair
from rnncert.training.imitation import Exam, random_inputs

EXAMPLES = Path(__file__).parents[2] / "examples"
UNIT = Box([-1.0], [1.0])


def with_hidden_relay():
    """The second unit has two equilibria, and barely shows in the output."""
    graph = GraphBuilder(1)
    gate = cells.Gate([[0.5], [0.05]], np.diag([0.6, 1.3]), np.zeros(2))
    return graph.build(graph.affine(([[1.0, 0.002]], cells.elman(graph, graph.input, gate).after)))


def test_a_refuted_model_gets_a_close_twin_whose_bound_holds(tmp_path):
    original = with_hidden_relay()
    done = repair(original, UNIT, path=tmp_path / "twin.onnx", epochs=3)
    assert (done.original.verdict, done.result.verdict, done.method) == ("refuted", "proved", "fine-tuned")
    assert done.deviation.relative < 0.015
    twin, inputs = load(tmp_path / "twin.onnx"), random_inputs(np.random.default_rng(99), 500, 300, UNIT)
    errors = np.abs(respond(twin, inputs)[1] - respond(original, inputs)[1]).max(axis=1)
    assert np.mean(errors > done.deviation.largest) <= 0.01


@pytest.mark.parametrize("seed", range(3))
def test_the_scenario_bound_covers_fresh_sequences_of_every_output(seed):
    first, second = (random_model("gru_after", seed + other, outputs=2) for other in (0, 10))
    found = Exam(first, UNIT, 20, np.random.default_rng(seed)).deviation_of(second)
    inputs = random_inputs(np.random.default_rng(99), 4000, 20, UNIT)
    errors = np.abs(respond(first, inputs)[1] - respond(second, inputs)[1]).max(axis=1)
    assert found.samples == 1661
    assert np.mean((errors > found.largest).any(axis=1)) <= found.epsilon


def test_a_proved_model_is_left_unchanged():
    done = repair(random_model("gru_after", scale=0.2), UNIT)
    assert (done.passed, done.method) == (True, "unchanged")
    assert done.deviation.relative < 1e-5


def test_measurements_are_trained_on_and_scored():
    original = with_hidden_relay()
    inputs = random_inputs(np.random.default_rng(0), 1, 600, UNIT)[0]
    data = {"u": inputs[:, 0], "y": 1.05 * respond(original, inputs)[1][:, 0]}
    done = repair(original, UNIT, data=data, cell="lure", units=2, lags=3, epochs=2)
    before, after = done.measured
    assert done.passed
    assert (done.model.feedthrough, done.model.state_size) == (True, 3)
    assert after.rmse < 0.9 * before.rmse


def test_a_relay_is_named_and_nothing_is_written(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = "--input-range -1:1 -o twin.onnx --json out.json --cell rnn --units 1 --epochs 1"
    assert main(["repair", str(EXAMPLES / "relay_gru.onnx"), *flags.split()]) == 1
    assert "cannot be δISS" in capsys.readouterr().out
    document = json.loads((tmp_path / "out.json").read_text())
    assert (document["original_verdict"], document["passed"]) == ("refuted", False)
    assert document["deviation"]["relative"] > 0.1
    assert [path.name for path in tmp_path.iterdir()] == ["out.json"]


def test_a_diverging_model_cannot_be_imitated():
    graph = GraphBuilder(1)
    gate = cells.Gate([[1.0]], [[2.0]], [0.1])
    with pytest.raises(InputError, match="grow without bound"):
        repair(graph.build(cells.elman(graph, graph.input, gate, activation=nonlinearities.relu).after), UNIT)


def test_the_original_is_never_overwritten(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(contents := (EXAMPLES / "relay_gru.onnx").read_bytes())
    with pytest.raises(InputError, match="replace"):
        repair(path, UNIT, path=path)
    assert path.read_bytes() == contents
