"""Stored files from tf2onnx, Keras 3 and torch's newer exporter, against each framework's own output."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_files import kinds

from rnncert.models import InputError
from rnncert.models.loading import load
from rnncert.models.options import ReadOptions
from rnncert.models.readers.onnx import onnx_layers
from rnncert.models.simulation import rollout

FILES = sorted(Path(__file__).with_name("fixtures").glob("*.onnx"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_stored_export(path):
    expected = json.loads(onnx.load(path).metadata_props[0].value)
    if expected["kinds"] is None:
        with pytest.raises(InputError, match="--layer"):
            load(path)
        return
    model = load(path)
    outputs = rollout(model, np.array(expected["inputs"])).outputs
    last_only = np.ndim(expected["outputs"]) == 2
    np.testing.assert_allclose(outputs[:, -1] if last_only else outputs, expected["outputs"], atol=1e-5)
    assert last_only == any("last step only" in sentence for sentence in model.info.assumptions)
    assert kinds(model) == expected["kinds"]
    assert model.info.replay.startswith("Agrees")
    alone = [load(path, ReadOptions(layer=name)) for name in onnx_layers(path)]
    assert not alone or [kind for layer in alone for kind in kinds(layer)] == expected["kinds"]


def test_every_reference_case_is_one_plain_cell(shared):
    paths = sorted(shared.glob("cases/*/*.onnx"))
    assert paths
    for model in map(load, paths):
        assert (len(kinds(model)), model.info.assumptions, model.info.replay[:6]) == (1, (), "Agrees")


def test_the_published_matlab_export(shared):
    model = load(shared / "real/models/starv_mnist_gru15_matlab.onnx")
    assert (kinds(model), model.input_size, model.output) == (["gru_after"], 392, None)
    assert "Softmax" in model.info.no_output_reason


@pytest.mark.parametrize(
    ("name", "cause", "cells"),
    [("nanodrone_lstm_loop", "reset on every call", ["lstm"]), ("water_gru", "attention", ["gru_after"] * 3)],
)
def test_published_files_that_are_read_layer_by_layer(shared, name, cause, cells):
    path = shared / f"real/models/{name}.onnx"
    with pytest.raises(InputError, match=cause):
        load(path)
    assert [kinds(load(path, ReadOptions(layer=layer)))[0] for layer in onnx_layers(path)] == cells
