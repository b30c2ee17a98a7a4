"""Wired models, bounds and known relations."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from random_models import random_model

from rnncert.certify.verdict import check_model
from rnncert.cli.main import main
from rnncert.control.plants import QuadrupleTank, excite
from rnncert.models import GraphBuilder
from rnncert.models.box import parse_range
from rnncert.models.data import read_signals
from rnncert.models.errors import InputError
from rnncert.models.loading import load
from rnncert.models.saved import save
from rnncert.models.simulation import respond, step
from rnncert.models.weights import weight_vector
from rnncert.training import Architecture, Unit, train, wire
from rnncert.training.physics.knowledge import Physics

EXAMPLE = Path(__file__).parents[2] / "examples/quadtank_physics.toml"
SMALL = {"cell": "lure", "lags": 2, "units": 2, "epochs": 3, "input_range": "-1:1"}


@pytest.fixture(scope="module")
def data():
    """Two inputs that always move together, so that the data cannot tell their gains apart."""
    rng = np.random.default_rng(0)
    a = np.repeat(rng.uniform(-0.8, 0.8, 30), 10)
    y = np.convolve(a, [0, *0.4 * 0.6 ** np.arange(30)])[:300]
    noise = 0.01 * rng.normal(size=(3, 300))
    return pd.DataFrame({"a": a, "b": a + 1e-6 * noise[0], "y": y + noise[1], "z": 1.05 - y + noise[2]})


def physics_of(data, known):
    box = parse_range("-1:1", 2)
    return Physics(known, read_signals(data, "a,b", "y,z"), box, box, Architecture("gru", (2,)))


def at_rest(model, *inputs):
    return respond(model, np.tile(inputs, (2000, 1)))[1][-1]


def test_a_loop_of_units_runs_as_the_units_do_one_by_one():
    first = random_model("lstm", 1, inputs=2, feedthrough=True)
    second = random_model("gru_after", 2, outputs=2, feedthrough=False)
    units = {"first": Unit(first, ["u", "back"], ["on"]), "second": Unit(second, ["on"], ["y", "back"])}
    inputs = np.random.default_rng(0).uniform(-1, 1, (30, 1))
    states, expected = [first.initial_state, second.initial_state], []
    for (u,) in inputs:
        y, back = step(second, states[1], [0.0])[1]
        states[0], on = step(first, states[0], [u, back])
        on = np.clip(on, -0.02, 0.02)
        states[1] = step(second, states[1], on)[0]
        expected.append([y, on[0]])
    wired = wire(units, ["u"], ["y", "on"], {"on": (-0.02, 0.02)})
    np.testing.assert_allclose(respond(wired, inputs)[1], expected, atol=1e-7)


@pytest.mark.parametrize(("coupling", "verdict"), [(0.3, "proved"), (2.0, "refuted")])
def test_stable_units_are_certified_as_one_graph(coupling, verdict):
    graph = GraphBuilder(2)
    state = graph.state("lag", "x", 1)
    graph.update(state, graph.affine(([[0.5]], state), ([[0.1, coupling]], graph.input)))
    lag = graph.build(state)
    units = {"one": Unit(lag, ["u", "q"], ["p"]), "two": Unit(lag, ["u", "p"], ["q"])}
    assert check_model(wire(units, ["u"], ["p"], {"p": (-1, 1)}), "-1:1").verdict == verdict


def test_a_loop_without_a_delay_is_refused():
    units = {"one": Unit(random_model("rnn", inputs=2), ["u", "y"], ["y"])}
    with pytest.raises(InputError, match="within one sample"):
        wire(units, ["u"], ["y"])


def test_the_penalties_have_the_right_gradients(data):
    gains = [{"input": "a", "output": "y", "sign": sign} for sign in "+-0"]
    balances = [{"terms": {"y": 1, "a": 2}, "within": "0:inf", "at_rest": rest} for rest in (True, False)]
    known = physics_of(data, {"gain": gains, "balance": balances, "settling": 20})
    weights = weight_vector(known.model)
    move = 1e-6 * np.random.default_rng(0).normal(size=len(weights))
    terms = known.terms()
    assert len(terms) == 2
    for term in terms:
        change = (term(weights + move)[0] - term(weights - move)[0]) / 2
        assert change != 0 and term(weights)[1] @ move == pytest.approx(change, rel=1e-4)


@pytest.mark.parametrize("sign", "+-")
def test_a_sign_decides_what_the_data_leave_open(data, sign):
    known = {"gain": [{"input": "b", "output": "y", "sign": sign}], "settling": 50}
    done = train(data, "a,b", "y", physics=known, **SMALL)
    change = at_rest(done.model, 0.0, 0.5) - at_rest(done.model, 0.0, -0.5)
    assert done.passed and np.sign(change) == int(f"{sign}1")
    assert done.relations[0].missed_share == 0 and done.test.rmse < 0.03


def test_a_balance_overrules_a_biased_sensor_and_a_miss_is_reported(data):
    known = {"balance": [{"terms": {"y": 1, "z": 1}, "equals": 1}], "settling": 50}
    firm, loose = (train(data, "a,b", "y,z", physics=known | {"weight": w}, **SMALL) for w in (1e6, 1e-6))
    assert at_rest(firm.model, 0.3, 0.3).sum() == pytest.approx(1, abs=0.005)
    assert firm.relations[0].worst_miss < 0.5 * loose.relations[0].worst_miss
    assert "missed by up to" in str(loose.relations[0])


def test_bounds_hold_in_the_written_file_and_a_known_unit_stays(data, tmp_path):
    sensor = random_model("rnn", 3, units=1, scale=0.1)
    save(sensor, tmp_path / "sensor.json")
    units = {
        "plant": {"inputs": ["a", "b"], "outputs": ["y"]},
        "sensor": {"inputs": ["a"], "outputs": ["z"], "model": str(tmp_path / "sensor.json")},
    }
    known = {"unit": units, "bounds": {"y": "-0.1:0.3"}}
    train(data, "a,b", "y,z", physics=known, path=tmp_path / "model.onnx", **SMALL)
    inputs = np.repeat([[-1.0, -1.0], [1.0, 1.0]], 50, axis=0)
    y, z = respond(load(tmp_path / "model.onnx"), inputs)[1].T
    assert -0.1 <= y.min() < -0.0999 and 0.2999 < y.max() <= 0.3
    np.testing.assert_allclose(z, respond(sensor, inputs[:, :1])[1][:, 0], atol=1e-6)


def test_the_example_from_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    excite(QuadrupleTank(), 800, input_range="0.6:2.7,0.8:3.2", noise=0.001).to_csv("tank.csv", index=False)
    arguments = "train tank.csv --inputs qa,qb --outputs h1,h2 -o tank.onnx --epochs 4 --json out.json"
    assert main([*arguments.split(), "--physics", str(EXAMPLE)]) == 0
    assert capsys.readouterr().out.count("is positive: never missed") == 4
    assert all(output["rmse"] < 0.02 for output in json.loads(Path("out.json").read_text("utf-8"))["test"])
    assert main(["verify", "tank.onnx.cert.json", "tank.onnx"]) == 0


WHOLE = {"inputs": ["a", "b"], "outputs": ["y", "z"]}


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"gains": []}, "key gains is not known"),
        ({"unit": {"p": WHOLE | {"inputs": ["a", "b", "c"]}}}, "gives the signal 'c'"),
        ({"unit": {"p": WHOLE | {"inputs": ["a"]}}}, "Nothing reads the signal 'b'"),
        ({"unit": {"p": WHOLE, "q": WHOLE}}, "two sources"),
        ({"unit": {"p": WHOLE | {"units": 0}}}, "unit.p: Cannot train layers"),
        ({"unit": {"p": WHOLE | {"model": "m.onnx", "cell": "gru"}}}, "has no cell"),
        ({"bounds": {"a": "0:1"}}, "Cannot bound 'a'"),
        ({"bounds": {"y": "1:0"}}, "reversed"),
        ({"bounds": {"y": "5:inf"}}, "outside its bound"),
        ({"gain": [{"input": "y", "output": "z", "sign": "+"}]}, "names 'y'"),
        ({"gain": [{"input": "a", "output": "z", "sign": "up"}]}, "gain.1.sign cannot be"),
        ({"balance": [{"terms": {"y": 1}}]}, "either equals"),
        ({"balance": [{"terms": {"a": 1}, "equals": 0}]}, "no output among"),
    ],
)
def test_messages(data, known, message):
    with pytest.raises(InputError, match=message):
        physics_of(data, known)
