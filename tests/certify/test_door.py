"""Exports run by their real runtimes, and the gate in front of them."""

import ctypes
import subprocess

import casadi
import numpy as np
import onnxruntime
import pytest
import torch
from random_models import KINDS, random_model

from rnncert.certify import export, verify
from rnncert.cli.main import main
from rnncert.models import GraphBuilder, InputError, load, rollout, save

INPUTS = np.random.default_rng(0).uniform(-1, 1, (30, 2))
STRICT_C = ["gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2", "-shared", "-fPIC"]


def run_onnx(path, model):
    return onnxruntime.InferenceSession(path).run(None, {"u": INPUTS[:, None].astype(np.float32)})[0][:, 0]


def run_c(path, model, real=np.float64, flags=()):
    library = path.with_name(f"{real.__name__}.so")
    subprocess.run([*STRICT_C, *flags, path, "-o", library, "-lm"], check=True)
    code, state = ctypes.CDLL(str(library)), np.empty(model.state_size, real)
    outputs = np.empty((len(INPUTS), model.output_size), real)
    code.plant_init(state.ctypes)
    for u, y in zip(INPUTS.astype(real), outputs, strict=True):
        code.plant_step(state.ctypes, u.ctypes, y.ctypes)
    return outputs


def run_casadi(path, model):
    return np.array(casadi.Function.load(str(path)).mapaccum(len(INPUTS))(model.initial_state, INPUTS.T)[1]).T


def run_torch(path, model):
    module = torch.load(path, weights_only=False)
    assert all(type(part).__module__.startswith("torch.") for part in module.modules())
    return module(torch.tensor(INPUTS[None], dtype=torch.float32))[0].detach().numpy()


RUNTIMES = {".onnx": run_onnx, ".c": run_c, ".casadi": run_casadi, ".pt": run_torch}
STOCK = ["rnn", "relu", "gru_after", "lstm", "stack"]
CASES = [(kind, suffix) for suffix in RUNTIMES for kind in (STOCK if suffix == ".pt" else KINDS)]


@pytest.mark.parametrize(("kind", "suffix"), CASES)
def test_exports_agree_with_the_model_and_carry_a_certificate(kind, suffix, tmp_path):
    model = random_model(kind, units=2, inputs=2, outputs=2, scale=0.15, feedthrough=len(kind) % 2 == 0)
    done = export(model, "-1:1", path=tmp_path / f"plant{suffix}")
    assert done.passed and set(done.files) == set(tmp_path.iterdir())
    np.testing.assert_allclose(
        RUNTIMES[suffix](done.files[0], model), rollout(model, INPUTS).outputs, atol=1e-5
    )
    assert verify(done.files[-1], done.files[-2]).result.verdict == "proved"
    assert load(done.files[-2]).feedthrough == model.feedthrough


def test_one_step_in_onnx_carries_a_certificate(tmp_path):
    done = export(random_model("stack", scale=0.15), "-1:1", to="onnx-step", path=tmp_path / "step.onnx")
    file, certificate = done.files
    assert [port.name for port in onnxruntime.InferenceSession(file).get_inputs()] == ["u", "x"]
    assert verify(certificate, file).result.verdict == "proved"


def test_c_in_single_precision_with_hostile_names(tmp_path):
    model = random_model("lstm", inputs=2, scale=0.2).with_info(
        input_names=("*/ oops", "??/"), output_names=("é\n#error\\",)
    )
    path = export(model, "-1:1", path=tmp_path / "plant.c").files[0]
    found = run_c(
        path, model, np.float32, ["-DPLANT_SINGLE", "-Wdouble-promotion", "-include", tmp_path / "plant.h"]
    )
    np.testing.assert_allclose(found, rollout(model, INPUTS).outputs, atol=1e-5)


@pytest.mark.parametrize("target", ["onnx", "c", "casadi"])
def test_a_model_that_only_rounding_breaks_is_refused(target, tmp_path):
    graph = GraphBuilder(1)
    state = graph.state("leak", "x", 1)
    graph.update(state, graph.affine(([[1 - 1e-9]], state), ([[1.0]], graph.input)))
    done = export(graph.build(state), "-1:1", to=target, path=tmp_path / "leak")
    assert not done.passed and done.artifact is None and list(tmp_path.iterdir()) == []


def test_limits_on_the_constants():
    model = random_model("gru_after", scale=0.2)
    assert "λ" in export(model, "-1:1", to="c", max_rate=0.01).refusal
    assert "γ" in export(model, "-1:1", to="c", max_gain=1e-6).refusal


def test_nothing_of_the_users_is_replaced(tmp_path):
    model = random_model("rnn", scale=0.2)
    source = export(model, "-1:1", path=tmp_path / "plant.onnx").files[0]
    with pytest.raises(InputError, match="its own source"):
        export(source, path=source)
    (tmp_path / "plant.h").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        export(source, path=tmp_path / "plant.c")
    assert (tmp_path / "plant.h").read_text() == "mine"


def test_torch_has_no_reset_before_gru():
    with pytest.raises(InputError, match="stock layers"):
        export(random_model("gru_before", scale=0.2), "-1:1", to="torch")


@pytest.mark.parametrize(("scale", "code"), [(0.2, 0), (5.0, 1)])
def test_the_command(scale, code, tmp_path, capsys):
    save(random_model("rnn", scale=scale), tmp_path / "model.json")
    options = ["--input-range", "-1:1", "--to", "c", "-o", str(tmp_path / "out.c")]
    assert main(["export", str(tmp_path / "model.json"), *options]) == code
    assert (tmp_path / "out.c").exists() == (code == 0) == ("rnncert verify" in capsys.readouterr().out)


def test_the_export_of_one_layer_does_not_speak_for_the_whole_file(tmp_path, capsys):
    source = export(random_model("stack", scale=0.15), "-1:1", path=tmp_path / "stack.onnx").files[0]
    options = ["--layer", "lower", "--input-range", "-1:1", "-o", str(part := tmp_path / "part.onnx")]
    assert main(["export", str(source), *options]) == 0
    assert "lower" in capsys.readouterr().out.splitlines()[0]
    assert verify(f"{part}.cert.json", part).result.verdict == "proved"
