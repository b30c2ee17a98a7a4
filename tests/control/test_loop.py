"""`rnncert loop` on small specs: the plants, the schedule, the files and the messages."""

import json

import numpy as np
import pandas as pd
import pytest
from random_models import random_model

from rnncert.certify.stored import save_certificate
from rnncert.certify.verdict import prove
from rnncert.cli.main import main
from rnncert.control import load_controller, loop
from rnncert.models import GraphBuilder, cells
from rnncert.models.saved import save

SPEC = """\
steps = 80
{top}
[model]
path = "{model}.json"
input_range = "-1:1"
{certificate}
[controller]
{controller}
[[setpoint]]
value = 0.3
{rest}
"""

LAG = """\
def lag(state, inputs, gain):
    state *= 0.5
    output = 2 * state
    state += 0.5 * gain * inputs
    return state, output
"""
FUNCTION = '[plant]\nfunction = "plant.py:lag"\ninitial_state = 0\nparameters = {gain = 1.0}\n'


def lag_model(feedthrough, memory=0.5):
    graph = GraphBuilder(1)
    hidden = cells.elman(graph, graph.input, cells.Gate([[0.5]], [[memory]], [0.0]))
    return graph.build(hidden.after if feedthrough else hidden.before)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("specs")
    models = {"before": lag_model(False), "after": lag_model(True), "relay": lag_model(True, 3.0)}
    models["named"] = models["before"].with_info(input_names=("=cmd()",), output_names=(r"$\frac$ 温度",))
    for name, model in (models | {"wide": random_model("rnn", inputs=2)}).items():
        save(model, folder / f"{name}.json")
    save_certificate(prove(models["before"], "-1:1").certificate, folder / "before.cert.json")
    (folder / "plant.py").write_text(LAG)
    return folder


@pytest.fixture
def spec(folder):
    def write(rest="", *, model="before", top="", controller=""):
        certificate = 'certificate = "before.cert.json"' * (model == "before")
        (folder / "spec.toml").write_text(SPEC.format(**locals()), encoding="utf-8")
        return folder / "spec.toml"

    return write


@pytest.mark.parametrize("model", ["before", "after"])
def test_each_timing_is_measured_as_the_model_expects(spec, model):
    # A shift by one sample would charge the integrator during the transient.
    result = loop(spec(model=model, controller='offset_free = "integral"'))
    plain = loop(spec(model=model))
    np.testing.assert_allclose(result.inputs, plain.inputs, atol=1e-4)
    assert (plain.outputs[0, 0] != 0) == (model == "after")
    assert plain.offset < 1e-8


@pytest.mark.parametrize("model", ["before", "after"])
@pytest.mark.parametrize("plant", [FUNCTION, '[plant]\nmodel = "after.json"\n'], ids=["function", "file"])
def test_another_plant_and_a_disturbance_leave_no_offset(spec, model, plant):
    rest = plant + "[[disturbance]]\nat = 5\ninput = 0.1\noutput = -0.2"
    settings = 'offset_free = "disturbance"\nobserver_weight = 0.3'
    assert loop(spec(rest, model=model, controller=settings)).offset < 1e-5


def test_setpoints_and_parameters_ramp(spec):
    rest = "[[setpoint]]\nat = 10\nramp = 4\nvalue = -0.1\n" + FUNCTION
    result = loop(spec(rest + "[[disturbance]]\nat = 20\nramp = 10\nparameters = {gain = 2.0}"))
    np.testing.assert_allclose(result.setpoints[9:16, 0], [0.3, 0.3, 0.2, 0.1, 0.0, -0.1, -0.1], atol=1e-15)
    gains = (2 * result.outputs[1:] - result.outputs[:-1]) / result.inputs[:-1]
    np.testing.assert_allclose(gains[[20, 25, 30, 70], 0], [1.0, 1.5, 2.0, 2.0])


def test_noise_is_seeded_and_stays_out_of_the_figures(spec):
    first, again, other = (loop(spec("[plant]\nnoise = 0.05", top=f"seed = {seed}")) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.inputs, again.inputs)
    assert not np.array_equal(first.inputs, other.inputs)
    assert np.std(first.measurements - first.outputs) == pytest.approx(0.05, rel=0.3)


def test_the_command_writes_figures_that_match_its_csv(spec, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = spec(
        "[[disturbance]]\nat = 40\noutput = 0.1", top='output_range = "-2:2"\noutput_limits = "-inf:0.32"'
    )
    assert main(["loop", str(path), "--json", "out.json", "--bundle", "bundle.json"]) == 1
    report, table = json.loads((tmp_path / "out.json").read_text()), pd.read_csv("spec-run/run.csv")
    errors = (table["y1"] - table["y1_setpoint"]).to_numpy() / 4
    assert report["format"] == 1
    assert report["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert report["offset"] == pytest.approx(abs(errors[-1]))
    assert report["output_violation"] == pytest.approx((table["y1"].max() - 0.32) / 4)
    assert report["input_violation"] == 0
    assert (tmp_path / "spec-run/run.png").read_bytes().startswith(b"\x89PNG")
    assert load_controller("bundle.json").step(0.0, 0.3) == pytest.approx(table["u1"][0])
    assert "OUTSIDE the limits" in capsys.readouterr().out


@pytest.mark.parametrize(("flag", "name"), [("--json", "spec.toml"), ("--bundle", "before.json")])
def test_no_file_that_the_loop_reads_is_replaced(spec, folder, flag, name, tmp_path):
    path = spec()
    before = (folder / name).read_bytes()
    assert main(["loop", str(path), "-o", str(tmp_path), flag, str(folder / name)]) == 2
    assert (folder / name).read_bytes() == before


def test_a_certificate_supplies_the_input_range(spec):
    path = spec()
    path.write_text(path.read_text().replace('input_range = "-1:1"', ""))
    assert loop(path).input_range.pairs() == [(-1, 1)]


def test_names_stay_text(spec, tmp_path):
    loop(spec(model="named"), tmp_path)
    assert (tmp_path / "run.csv").read_text(encoding="utf-8").startswith(r"sample,'=cmd(),$\frac$ 温度,")


def test_an_unreachable_setpoint_is_reported_with_the_nearest(spec):
    result = loop(spec("[[setpoint]]\nat = 5\nvalue = 2"))
    (note,) = result.findings.notes
    assert "set-point y1 = 2 " in note
    assert f"y1 = {result.outputs[-1, 0]:.4g}." in note


@pytest.mark.parametrize("change", [{"model": "relay"}, {"controller": "q = 2\ns = 1"}])
def test_what_the_certifier_refuses_exits_with_1_and_runs_nothing(spec, change, tmp_path):
    arguments = [
        "loop",
        str(spec(**change)),
        "-o",
        str(tmp_path / "run"),
        "--bundle",
        str(tmp_path / "b.json"),
    ]
    assert main([*arguments, "--json", str(tmp_path / "out.json")]) == 1
    assert [file.name for file in tmp_path.iterdir()] == ["out.json"]
    assert json.loads((tmp_path / "out.json").read_text())["rmse"] is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"top": "step = 3"}, "The key step is not known"),
        ({"top": "seed = "}, "not valid TOML"),
        ({"top": "seed = 1.5"}, "seed cannot be 1.5"),
        ({"controller": "horizn = 3"}, "The key controller.horizn is not known"),
        ({"controller": 'kind = "pid"'}, "no controller of kind 'pid'"),
        ({"controller": 'kind = "robust"'}, "needs limits"),
        ({"model": "absent"}, "absent.json"),
        ({"rest": "[[setpoint]]\nat = 5"}, "The key setpoint.2.value is missing"),
        ({"rest": "[[setpoint]]\nvalue = 0.1"}, "needs its own `at`"),
        ({"rest": "[[setpoint]]\nat = 5\nvalue = nan"}, "setpoint.2.value cannot be nan"),
        ({"rest": "[[setpoint]]\nat = 5\nvalue = [1, 2]"}, "has 2 value(s), but needs 1"),
        ({"rest": "[[disturbance]]\nat = 80"}, "lies after the 80 steps"),
        ({"rest": "[[disturbance]]\nparameters = {a = 1}"}, "no parameter 'a'"),
        ({"rest": '[plant]\nname = "boiler"'}, "Choose quadruple_tank or ph"),
        ({"rest": '[plant]\nname = "quadruple_tank"'}, "The plant has 2 input(s)"),
        ({"rest": '[plant]\nname = "ph"\nparameters = {section = 0}'}, "The plant failed at sample 0"),
        ({"rest": '[plant]\nmodel = "wide.json"'}, "The plant has 2 input(s)"),
        ({"rest": '[plant]\nname = "ph"\nmodel = "wide.json"'}, "Keep one"),
        ({"rest": "[plant]\ninitial_input = 4"}, "outside the input range"),
        ({"rest": FUNCTION.replace(":lag", ":lead")}, "no function 'lead'"),
        ({"rest": FUNCTION.replace("gain", "gian")}, "unexpected keyword argument 'gian'"),
    ],
)
def test_a_faulty_spec_exits_with_2_and_names_the_fault(spec, change, message, tmp_path, capsys):
    assert main(["loop", str(spec(**change)), "-o", str(tmp_path / "run")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
