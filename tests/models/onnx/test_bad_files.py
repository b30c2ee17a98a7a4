"""Damaged, foreign and oversized files end in one message."""

import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_files import node, noise, write
from random_models import random_model

from rnncert.models import InputError
from rnncert.models.limits import MAX_UNITS
from rnncert.models.loading import load
from rnncert.models.readers.onnx import onnx_layers, read_onnx
from rnncert.models.readers.onnx.file import MAX_FILE_NODES
from rnncert.models.writers.onnx import to_onnx

FIXTURES = Path(__file__).with_name("fixtures")
SAMPLES = {
    "native": lambda: to_onnx(random_model("stack", feedthrough=False)),
    "scan": lambda: to_onnx(random_model("hard_gru")),
    "loop": (FIXTURES / "keras3_gru_before.onnx").read_bytes,
    "step": (FIXTURES / "dynamo_lstm_step.onnx").read_bytes,
}


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    contents, path = SAMPLES["native"](), tmp_path / "m.onnx"
    for length in range(0, len(contents), 13):
        path.write_bytes(contents[:length])
        with pytest.raises(InputError):
            read_onnx(path)


@pytest.mark.parametrize("contents", [b"time,u\n0,1\n", b"\x08\x07", b"\x89PNG\r\n\x1a\n", bytes(range(256))])
def test_a_foreign_file_is_refused(contents, tmp_path):
    (tmp_path / "m.onnx").write_bytes(contents)
    with pytest.raises(InputError, match="not an ONNX model"):
        load(tmp_path / "m.onnx")


@pytest.mark.parametrize("name", SAMPLES)
def test_corrupted_bytes_give_a_model_or_a_message(name, tmp_path):
    original, path, random = SAMPLES[name](), tmp_path / "m.onnx", np.random.default_rng(0)
    refused = 0
    for _ in range(40):
        contents = bytearray(original)
        for position in random.integers(len(contents), size=2):
            contents[position] ^= 1 << random.integers(8)
        path.write_bytes(contents)
        with contextlib.suppress(InputError):
            onnx_layers(path)
        try:
            read_onnx(path)
        except InputError:
            refused += 1
    assert 0 < refused < 40


def elman(path, units=2, before=(), **constants):
    weights = {"W": noise(1, units, 1), "R": np.zeros((1, units, units))} | constants
    nodes = [*(before or [node("x = Identity u")]), node("y = RNN x W R", hidden_size=units)]
    return write(path / "m.onnx", nodes, {"u": ["T", 1, 1]}, ["y"], weights)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_weights_that_are_not_finite_are_refused(value, tmp_path):
    with pytest.raises(InputError, match="NaN or infinite"):
        load(elman(tmp_path, R=np.full((1, 2, 2), value)))
    with pytest.raises(InputError, match="NaN or infinite"):
        load(elman(tmp_path, before=[node("x = Mul u a")], a=value))


def test_limits(tmp_path):
    crowd = [node("x = Neg u")] * MAX_FILE_NODES
    for options, message in [
        ({"units": MAX_UNITS + 1}, "units"),
        ({"before": crowd}, "nodes"),
        ({"before": [node("z = ConstantOfShape n"), node("x = Add u z")], "n": [10**6] * 3}, "elements"),
        ({"before": [node("x = Tile u n")], "n": [10**9, 1, 1]}, "elements"),
    ]:
        with pytest.raises(InputError, match=f"(?=.*the limit is).*{message}"):
            load(elman(tmp_path, **options))


def external(folder, location):
    """A model in `folder` whose weights were saved to weights.bin, and which looks for them at `location`."""
    folder.mkdir()
    path = folder / "m.onnx"
    model = onnx.load_from_string(SAMPLES["native"]())
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_is_read_from_the_models_folder(tmp_path):
    (tmp_path / "whole.onnx").write_bytes(SAMPLES["native"]())
    path = external(tmp_path / "model", "weights.bin")
    assert load(path).digest == load(tmp_path / "whole.onnx").digest
    (path.parent / "weights.bin").write_bytes(b"short")
    with pytest.raises(InputError, match="missing or cut short"):
        load(path)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_cannot_leave_the_models_folder(way, tmp_path):
    outside = tmp_path / "weights.bin"
    location = {"relative": "../weights.bin", "absolute": str(outside), "link": "weights.bin"}[way]
    path = external(tmp_path / "model", location)
    (path.parent / "weights.bin").rename(outside)
    (path.parent / "weights.bin").symlink_to(outside)
    with pytest.raises(InputError, match="outside the model's folder"):
        load(path)


def test_onnxruntime_is_optional_and_no_heavy_package_is_loaded(tmp_path):
    script = (
        "import sys; sys.modules['onnxruntime'] = None; from rnncert.models.loading import load; "
        "print(load(sys.argv[1]).info.replay, sorted({'onnx', 'torch', 'numba'} & set(sys.modules)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, elman(tmp_path)], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "None []"


def test_a_reading_that_the_runtime_contradicts_is_stopped(tmp_path, monkeypatch):
    from rnncert.models import nonlinearities
    from rnncert.models.readers.onnx import arithmetic

    path = elman(tmp_path)
    monkeypatch.setitem(arithmetic.ACTIVATIONS, "Tanh", lambda: nonlinearities.softsign)
    with pytest.raises(InputError, match="differs from onnxruntime"):
        load(path)


def test_replay_sees_a_misread_weight_that_a_zero_state_would_hide(tmp_path, monkeypatch):
    from rnncert.models import cells

    path = elman(tmp_path, W=np.zeros((1, 2, 1)), R=2 * noise(1, 2, 2))
    monkeypatch.setattr(cells.Gate, "apply", lambda gate, graph, _, h: graph.affine((gate.state_weight.T, h)))
    with pytest.raises(InputError, match="differs from onnxruntime"):
        load(path)
