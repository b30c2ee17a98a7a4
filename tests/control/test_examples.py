"""The example loops, on the simulated plants with models that this project trained."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rnncert.control.loops.runner import run_spec
from rnncert.control.loops.spec import read_spec

LOOPS = Path(__file__).parents[2] / "examples/loops"


def run(name, *, noise=None, controller=None):
    spec = read_spec(LOOPS / f"{name}.toml")
    plant = spec.plant if noise is None else spec.plant.model_copy(update={"noise": noise})
    return run_spec(
        spec.model_copy(update={"plant": plant, "controller": controller or spec.controller}), LOOPS
    )


def scheme(name):
    return {"kind": "nmpc", "offset_free": name}


def test_the_three_tank_specs_share_one_task():
    tasks = [
        read_spec(LOOPS / f"{name}.toml").model_dump(exclude={"controller"})
        for name in ("nmpc", "disturbance", "integral")
    ]
    assert tasks[0] == tasks[1] == tasks[2]


@pytest.mark.parametrize(("name", "controller"), [("nmpc", None), ("ph", {"kind": "nmpc"})])
def test_plain_nmpc_is_left_with_an_offset(name, controller):
    result = run(name, noise=0.0, controller=controller)
    assert result.input_violation == 0
    assert result.offset > 0.01


@pytest.mark.parametrize(
    ("name", "controller"),
    [("disturbance", None), ("integral", None), ("ph", scheme("disturbance")), ("ph", scheme("integral"))],
)
def test_offset_free_schemes_remove_it_and_bear_noise(name, controller):
    quiet = run(name, noise=0.0, controller=controller)
    assert quiet.offset < 1e-3
    # Noise of 0.5% of the range moves the outputs by less than that, and the inputs by a little.
    span = 2 * quiet.output_range.radius
    noisy = run(name, noise=(0.005 * span).tolist(), controller=controller)
    assert quiet.input_violation == noisy.input_violation == 0
    assert (np.sqrt(np.mean((noisy.outputs - quiet.outputs) ** 2, axis=0)) < 0.005 * span).all()
    assert (noisy.inputs[-100:].std(axis=0) < 0.03 * 2 * noisy.input_range.radius).all()


def test_robust_nmpc_keeps_the_limits_that_plain_nmpc_crosses():
    robust, plain = run("robust"), run("robust", controller={"kind": "nmpc"})
    assert plain.output_violation > 0.01
    assert robust.output_violation == robust.input_violation == 0
    assert robust.offset < 0.02
    figures = robust.as_json()
    assert (figures["guarantee"], figures["bound_exceeded"]) == ("statistical", 0)
    assert figures["tightening_share"] < 0.25


def test_a_spec_runs_without_torch_or_cvxpy(tmp_path):
    script = (
        "import sys; sys.modules['torch'] = sys.modules['cvxpy'] = None; "
        "from rnncert.cli.main import main; sys.exit(main(sys.argv[1:]))"
    )
    arguments = ["loop", LOOPS / "ph.toml", "--json", "out.json"]
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "out.json").read_text())["offset"] < 0.01


def test_from_data_to_a_closed_loop():
    assert runpy.run_path(str(LOOPS / "data_to_loop.py"))["main"]() < 1e-3
