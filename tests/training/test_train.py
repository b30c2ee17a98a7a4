import json
import signal

import numpy as np
import onnx
import onnxruntime
import pytest
from random_models import random_model

from rnncert.certify import verify
from rnncert.cli.main import main
from rnncert.models import InputError, load
from rnncert.training import train
from rnncert.training.windows import Windows


def quick(data, **options):
    return train(data, "flow", "level", **{"units": 2, "epochs": 2, **options})


@pytest.fixture
def command(plant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plant().to_csv("plant.csv", index=False)
    fixed = "train plant.csv --inputs flow --outputs level --units 2 --epochs 2 -o model.onnx"
    return lambda more="": main(f"{fixed} {more}".split())


def test_the_file_is_proved_accurate_and_in_the_users_units(command, plant, tmp_path, capsys):
    assert command("--json run.json --plot run.png") == 0
    assert "FIT" in capsys.readouterr().out
    assert json.loads((tmp_path / "run.json").read_text())["test"][0]["fit"] > 90
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    assert not list(tmp_path.glob("*checkpoint*"))
    assert main(["verify", "model.onnx.cert.json", "model.onnx"]) == 0
    assert "GRU" in [node.op_type for node in onnx.load("model.onnx").graph.node]

    model, fresh = load("model.onnx"), plant(seed=5)
    assert (model.input_names, model.output_names, model.info.sample_time) == (("flow",), ("level",), 2.0)
    assert model.info.input_range.pairs() == [(plant().flow.min(), plant().flow.max())]
    assert not model.feedthrough
    inputs = fresh.flow.to_numpy(np.float32)[:, None, None]
    (outputs,) = onnxruntime.InferenceSession("model.onnx").run(None, {"u": inputs})
    assert np.std((outputs.ravel() - fresh.level)[30:]) < 0.1 * fresh.level.std()


@pytest.mark.parametrize(
    "options",
    [
        {"cell": "lstm"},
        {"cell": "rnn", "units": 3},
        {"cell": "nnarx", "lags": 2},
        {"cell": "lure", "lags": 2},
        {"units": "2,2"},
        {"head_units": 2, "feedthrough": True},
    ],
    ids=str,
)
def test_every_network_is_proved(plant, options):
    done = quick(plant(), **options)
    assert done.passed
    assert verify(done.result.certificate, done.model).holds
    assert done.model.feedthrough == options.get("feedthrough", False)
    assert done.test.outputs[0].fit > 70


def test_the_published_penalty_makes_nu_negative(plant):
    done = quick(plant(), penalty="nu")
    assert done.passed
    assert done.result.nu < 0
    assert done.test.outputs[0].fit > 70


def test_limits_on_the_rate_and_the_gain_are_certified(plant):
    free, held = (
        quick(plant(), **limits).result.constants for limits in ({}, {"max_rate": 0.7, "max_gain": 0.02})
    )
    assert held.rate <= 0.7 < free.rate
    assert held.gain <= 0.02 < free.gain


def test_several_signals_and_experiments_that_start_elsewhere(plant):
    def frame(seed, start):
        first, second = plant(200, seed, start), plant(200, seed + 10, -start)
        return first.assign(heat=second.flow, temperature=1000 * second.level)

    frames = [frame(0, 0.0), frame(1, 0.7), frame(2, -0.7)]
    done = train(frames[:2], "flow,heat", "level,temperature", units=3, epochs=3, washout=5, test=frames[2])
    assert done.passed
    assert len(done.test.measured[0]) == 195
    assert min(output.fit for output in done.test.outputs) > 85


def test_test_data_chooses_nothing(plant):
    changed = plant()
    changed.loc[380:, "level"] += 5
    first, second = quick(plant()), quick(changed)
    assert first.model.digest == second.model.digest
    assert second.test.rmse > 1


def test_the_scores_are_those_of_the_model_as_written(plant):
    # Single precision cannot hold this offset to within the signal's range.
    done = quick(plant().assign(level=lambda d: d.level + 1e7 + 0.4))
    assert done.test.rmse > 0.1


def test_a_given_graph_is_trained(plant):
    data = plant().assign(flow=lambda d: (d.flow - 500) / 20, level=lambda d: 10 * (d.level - 3))
    start = random_model("gru_before", units=2, scale=0.2, feedthrough=False)
    done = quick(data, start=start)
    assert done.result.layers[0].cell == "gru_before"
    assert done.passed
    assert done.test.outputs[0].fit > 85


def test_a_run_that_never_certifies_exports_nothing_and_resumes(command, tmp_path, capsys):
    (tmp_path / "model.onnx").write_text("the old model")
    assert command("--max-gain 1e-200 --epochs 1") == 1
    assert "--resume model.onnx.checkpoint.json" in capsys.readouterr().out
    assert (tmp_path / "model.onnx").read_text() == "the old model"
    assert not (tmp_path / "model.onnx.cert.json").exists()
    assert main(["check", "model.onnx.checkpoint.json", "--input-range", "0:1"]) == 2
    assert command("--resume model.onnx.checkpoint.json --units 3") == 2
    assert "another network" in capsys.readouterr().err
    assert command("--resume model.onnx.checkpoint.json") == 0


def test_an_interrupt_keeps_the_best_so_far(plant, tmp_path):
    def impatient(task, share):
        if task.startswith("Training"):
            raise KeyboardInterrupt

    stopped = quick(plant(), path=tmp_path / "model.onnx", epochs=4, progress=impatient)
    assert stopped.interrupted
    assert load(tmp_path / "model.onnx").digest == stopped.model.digest
    resumed = quick(plant(), epochs=4, resume=stopped.checkpoint)
    assert resumed.history[0].number == 1
    assert resumed.validation.rmse < stopped.validation.rmse


def test_an_interrupt_in_the_first_epoch_writes_no_model(plant, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        # A real SIGINT is ignored in a background job, which is how a CI runner may start the tests.
        signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setattr(Windows, "draw", interrupt)
    stopped = quick(plant(), path=tmp_path / "model.onnx")
    assert (stopped.interrupted, stopped.passed) == (True, False)
    assert list(tmp_path.iterdir()) == [stopped.checkpoint]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--units 0", "at least 1"),
        ("--units 5000", "at most 256"),
        ("--units many", "Cannot read the units"),
        ("--max-rate 1", "between 0 and 1"),
        ("--max-gain nan", "finite"),
        ("--penalty nu --max-rate 0.9", "Only the small-gain penalty"),
        ("--penalty nu --cell lure", "published only"),
        ("--epochs 0", "at least 1"),
        ("--lags 3", "Only an nnarx or a lure"),
        ("--washout 400", "Lower --washout"),
        ("--washout 380", "training samples"),
        ("--test-share 0.9", "0 to 0.5"),
        ("--input-range 0:1", "none of"),
        ("--outputs height", "no column"),
        ("--plot fit.doc", ".png"),
        ("--resume plant.csv", "not a checkpoint"),
        ("-o model.c", "rnncert export"),
        ("-o plant.csv/model.onnx", "not a writable folder"),
        ("--json plant.csv", "is being read"),
    ],
)
def test_bad_options_are_refused_before_training(command, tmp_path, capsys, flags, message):
    assert command(flags) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["plant.csv"]


def test_validation_data_must_have_the_same_sample_time(plant):
    with pytest.raises(InputError, match="sample time"):
        quick(plant(), validation=plant().assign(time=lambda d: 3 * d.time))
