"""ssnet is not packaged, so these files are written here in its layout and checked against its equations."""

import numpy as np
import pytest
import torch
from scipy.io import savemat
from scipy.special import expit

from rnncert.models.loading import load
from rnncert.models.simulation import rollout

INPUTS = np.random.default_rng(0).uniform(0, 4, (10, 2))
UNITS = 3
SCALERS = {
    "input": {"bias": np.array([2.0, 1.0]), "scale": np.array([2.0, 3.0])},
    "output": {"bias": np.array([7.0]), "scale": np.array([0.5])},
}
FUNCTIONS = {"gate_activation": "sigmoid", "input_activation": "tanh", "state_activation": "tanh"}


def random(shapes):
    generator = np.random.default_rng(1)
    return {name: generator.uniform(-1, 1, shape) for name, shape in shapes.items()}


def gates(letters, count):
    return {
        "W" + letters: (2, count * UNITS),
        "U" + letters: (UNITS, count * UNITS),
        "b" + letters: count * UNITS,
    }


def affine(w, letters, u, x):
    return u @ w["W" + letters] + x @ w["U" + letters] + w["b" + letters]


def vanilla():
    w = random({"W": (UNITS, 2), "U": (UNITS, UNITS), "b": UNITS})
    return "VanillaRNN", {}, w, UNITS, lambda x, u: np.tanh(w["W"] @ u + w["U"] @ x + w["b"])


def gru(minimal=False, forget_bias=False):
    w = random(gates("zf", 2 - minimal) | gates("r", 1) | ({"brx": UNITS} if forget_bias else {}))

    def update(x, u):
        z, f = np.split(np.append(expit(affine(w, "zf", u, x)), [1] * UNITS * minimal), 2)
        recalled = f * (x @ w["Ur"] + w["brx"]) if forget_bias else (f * x) @ w["Ur"]
        return z * x + (1 - z) * np.tanh(u @ w["Wr"] + recalled + w["br"])

    return "GRU", {"minimal": minimal, "forget_bias": forget_bias}, w, UNITS, update


def lstm():
    w = random(gates("fio", 3) | gates("c", 1))

    def update(x, u):
        cell, hidden = np.split(x, 2)
        f, i, o = np.split(expit(affine(w, "fio", u, hidden)), 3)
        cell = f * cell + i * np.tanh(affine(w, "c", u, hidden))
        return np.append(cell, o * np.tanh(cell))

    return "LSTM", {}, w, 2 * UNITS, update


def nnarx():
    pair = UNITS + 2
    shapes = {"U.0": (2 * pair, 4), "W.0": (2, 4), "b.0": 4, "U.1": (4, 4), "W.1": (2, 4), "b.1": 4}
    w = random(shapes | {"U0": (4, UNITS), "b0": UNITS})

    def update(x, u):
        hidden = np.maximum(affine(w, ".1", u, np.tanh(affine(w, ".0", u, x))), 0)
        return np.concatenate([x[pair:], hidden @ w["U0"] + w["b0"], u])

    settings = {
        "horizon": 2,
        "out_features": UNITS,
        "input_feedthrough": True,
        "activations": ["tanh", "relu"],
    }
    return "NNARX", settings, w, 2 * pair, update


def export_to_matlab(path, layers):
    stored = [{**s, "class": name, "shortclass": name.split(".")[-1], "weights": w} for name, s, w in layers]
    scalers = {f"{side}_scaler": scaler for side, scaler in SCALERS.items()}
    savemat(path, {"configuration": {"batch_first": True}, "layers": stored, **scalers})


def save_model(path, layers):
    names, settings, tensors = zip(*layers, strict=True)
    configuration = {"layers_class": names, "layers_configuration": settings}
    for side, scaler in SCALERS.items():
        configuration[f"{side}_scaler_configuration"] = {k: torch.tensor(v) for k, v in scaler.items()}
    weights = {f"layers.{i}.{key}": torch.tensor(v) for i, w in enumerate(tensors) for key, v in w.items()}
    torch.save({"configuration": configuration, "state_dict": weights}, path)


@pytest.mark.parametrize("save", [export_to_matlab, save_model])
@pytest.mark.parametrize("delayed", [True, False])
@pytest.mark.parametrize(
    "cell", [vanilla(), gru(), gru(minimal=True), gru(forget_bias=True), lstm(), nnarx()], ids=lambda c: c[0]
)
def test_each_cell_with_scalers_and_a_head(tmp_path, cell, delayed, save):
    kind, settings, tensors, size, update = cell
    head = random({"weight": (1, UNITS), "bias": 1})
    layers = [
        (
            f"ssnet.nn.StateSpace{kind}",
            {"in_features": 2, "io_delay": delayed, **FUNCTIONS, **settings},
            tensors,
        ),
        ("torch.nn.modules.activation.Tanh", {}, {}),
        ("torch.nn.modules.linear.Linear", {"in_features": UNITS}, head),
    ]
    save(tmp_path / "net.mat", layers)
    state, expected = np.zeros(size), []
    for sample in (INPUTS - SCALERS["input"]["bias"]) / SCALERS["input"]["scale"]:
        before, state = state, update(state, sample)
        read = state[-UNITS - 2 : -2] if kind == "NNARX" else (before if delayed else state)[-UNITS:]
        expected.append(0.5 * (head["weight"] @ np.tanh(read) + head["bias"]) + 7)
    np.testing.assert_allclose(rollout(load(tmp_path / "net.mat"), INPUTS).outputs, expected, atol=1e-12)
