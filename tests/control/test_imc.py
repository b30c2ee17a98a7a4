"""Internal model control: the example, the guards, and the exported C."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from rnncert.cli.main import main
from rnncert.control import export_imc, internal_model_control, loop
from rnncert.control.loops.spec import read_spec
from rnncert.models import GraphBuilder, cells
from rnncert.models.errors import InputError, NotCertified
from rnncert.models.functions import clip
from rnncert.models.saved import save
from rnncert.models.simulation import step

LOOPS = Path(__file__).parents[2] / "examples/loops"


@pytest.fixture(scope="module")
def example():
    return loop(LOOPS / "imc.toml")


def lag(feedthrough=True, memory=0.5, gain=1.0):
    graph = GraphBuilder(1)
    hidden = cells.elman(graph, graph.input, cells.Gate([[0.5]], [[memory]], [0.0]))
    return graph.build(graph.scale(hidden.after if feedthrough else hidden.before, gain))


def test_the_example_tracks_the_task_of_the_nmpc_about_as_well(example):
    tasks = [read_spec(LOOPS / name).model_dump(exclude={"controller"}) for name in ("imc.toml", "nmpc.toml")]
    assert tasks[0] == tasks[1]
    assert example.rmse <= 1.5 * loop(LOOPS / "disturbance.toml").rmse
    assert example.offset < 0.005 and example.passed


@pytest.mark.parametrize("feedthrough", [True, False])
def test_the_mismatch_is_the_disturbance_in_either_timing(feedthrough):
    model = lag(feedthrough)
    controller = internal_model_control(model, "-1:1", units=3, lags=1, epochs=2, mismatch_filter=0)
    state, output = model.initial_state, np.zeros(1)
    for _ in range(60):
        newest = output if feedthrough else state
        state, output = step(model, state, controller.step(newest + 0.1, 0.4))
        assert controller.mismatch == pytest.approx(0.1, abs=1e-12)
    assert output + 0.1 == pytest.approx(0.4, abs=0.005)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_the_c_code_follows_python_and_keeps_the_limits_on_wild_signals(example, tmp_path):
    controller, rng = example.controller, np.random.default_rng(0)
    export_imc(controller, tmp_path / "tank.c")
    for part in ("inverse", "model"):
        stem = tmp_path / f"tank_{part}.c"
        assert main(["verify", f"{stem}.cert.json", f"{stem}.model.json"]) == 0
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["gcc", *flags, *tmp_path.glob("*.c"), "-lm", "-o", tmp_path / "tank.so"], check=True)
    library, state, applied = ctypes.CDLL(str(tmp_path / "tank.so")), np.zeros(100), np.zeros(2)
    library.tank_init(state.ctypes)
    controller.reset()
    wild = rng.choice([-50.0, 0.5, 0.7, 0.9, 50.0, 1e30, np.inf, np.nan], (200, 2))
    setpoints = [*example.setpoints, *np.repeat(rng.uniform(-3, 3, (10, 2)), 20, axis=0)]
    for measurement, setpoint in zip([*example.measurements, *wild], setpoints, strict=True):
        library.tank_step(state.ctypes, measurement.ctypes, setpoint.ctypes, applied.ctypes)
        np.testing.assert_allclose(applied, controller.step(measurement, setpoint), atol=1e-4)
        assert example.input_range.contains(applied)
    library.tank_step(state.ctypes, wild[0].ctypes, np.full(2, np.nan).ctypes, applied.ctypes)
    assert example.input_range.contains(applied)


def test_an_export_leaves_other_files_alone(example, tmp_path):
    (tmp_path / "pump_model.h").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        export_imc(example.controller, tmp_path / "pump.c")
    with pytest.raises(InputError, match="Name a C file"):
        export_imc(example.controller, tmp_path / "pump.json")
    assert [file.name for file in tmp_path.iterdir()] == ["pump_model.h"]


def test_a_saturation_that_rounds_past_the_limit_is_not_exported(tmp_path):
    graph = GraphBuilder(1)
    hidden = cells.elman(graph, graph.input, cells.Gate([[5.0]], [[0.1]], [0.0]))
    inverse = graph.build(graph.activation(clip(-0.1, 0.1), hidden.after))
    controller = internal_model_control(lag(), "-0.1:0.1", inverse=inverse)
    with pytest.raises(NotCertified, match="leaves the input range"):
        export_imc(controller, tmp_path / "imc.c")
    assert not list(tmp_path.iterdir())


def test_a_spec_can_use_an_exported_inverse_again(example, tmp_path):
    shutil.copytree(LOOPS, tmp_path, dirs_exist_ok=True)
    save(example.controller.design.inverse.model, tmp_path / "inverse.json")
    spec = tmp_path / "imc.toml"
    spec.write_text(spec.read_text("utf-8").replace('"imc"', '"imc"\ninverse = "inverse.json"'), "utf-8")
    np.testing.assert_allclose(loop(spec, bundle=tmp_path / "c/imc.c").inputs, example.inputs, atol=1e-9)
    assert (tmp_path / "c/imc_inverse.c.cert.json").is_file()


@pytest.mark.parametrize(
    ("model", "settings", "error", "message"),
    [
        (lag(memory=3.0), {}, NotCertified, "not proved"),
        (lag(), {"inverse": lag(memory=3.0)}, NotCertified, "inverse is not proved"),
        (lag(), {"inverse": lag(gain=10.0)}, NotCertified, "leaves the input range"),
        (lag(), {"inverse": LOOPS / "quadtank.onnx"}, InputError, "must take the model's 1 output"),
        (lag(), {"mismatch_filter": -1.0}, InputError, "mismatch_filter cannot be"),
        (lag(), {"input_weight": np.nan}, InputError, "input_weight cannot be"),
        (lag(), {"initial_input": 2.0}, InputError, "outside the input range"),
    ],
)
def test_refusals(model, settings, error, message):
    with pytest.raises(error, match=message):
        internal_model_control(model, "-1:1", **settings)
