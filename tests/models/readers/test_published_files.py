"""Models and measurements that other people published, and the manual's recipes for them."""

import re
from pathlib import Path

import numpy as np
import pytest

from rnncert.models import InputError
from rnncert.models.data import read_signals
from rnncert.models.loading import load, read_arrays
from rnncert.models.options import ReadOptions
from rnncert.models.simulation import rollout


@pytest.fixture(scope="module")
def recipes():
    page = (Path(__file__).parents[3] / "docs" / "reading-models.md").read_text(encoding="utf-8")
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", page.partition("## Building a model")[2], re.DOTALL):
        exec(block, namespace)
    return namespace


@pytest.mark.parametrize(
    ("name", "layer", "sizes", "remark"),
    [
        ("battery_soc_lstm.h5", None, (5, 60, 1), "window of 100 steps"),
        ("forgione_cstr_lstm_proj.pt", None, (2, 18, 2), "do not say what forward does"),
        ("klon_centaur_gru8.json", None, (1, 8, 1), ""),
        ("wright_ht1_lstm32.json", None, (1, 64, 1), "plus the first 1 input"),
        ("guitarlstm_ts9.h5", "lstm", (16, 72, 36), "need not run over sample time"),
        ("nanodrone_lstm.pt", "lstm", (4, 128, 64), 'Only "lstm" is read'),
        ("silero_vad_lstmcell.safetensors", "lstm_cell", (128, 256, 128), 'Only "lstm_cell" is read'),
    ],
)
def test_files_that_are_read_whole_or_by_layer(shared, name, layer, sizes, remark):
    path = shared / "real" / "models" / name
    model = load(path, ReadOptions(layer=layer))
    assert (model.input_size, model.state_size, model.output_size) == sizes
    assert remark in " ".join(model.info.assumptions)
    if layer:
        with pytest.raises(InputError, match=f'--layer with one of "{layer}"'):
            load(path)


@pytest.mark.parametrize(
    ("name", "way_out"),
    [
        ("bonassi_ph_gru8.pt", "read_arrays"),
        ("bonassi_ph_gru8_lstmobs.ckpt", "read_arrays"),
        ("champneys_CT_GRU.json", "read_arrays"),
        ("decarli_gru96_pruned.mat", "dlnetwork.*exportONNXNetwork"),
    ],
)
def test_files_that_are_refused(shared, name, way_out):
    with pytest.raises(InputError, match=way_out):
        load(shared / "real" / "models" / name)


def test_the_flax_recipe_reproduces_the_published_error(shared, recipes):
    training, test = read_signals(shared / "real/data/cascaded_tanks.csv", "u", "y").experiments
    ranges = [(signal[:700].min(), signal[:700].max()) for signal in (training.inputs, training.outputs)]
    path = shared / "real/models/champneys_CT_GRU.json"
    windows = np.lib.stride_tricks.sliding_window_view(test.inputs[:, 0], 16)[:, ::-1]
    outputs = rollout(recipes["flax_gru"](path, *ranges), windows).outputs
    assert np.sqrt(np.mean((outputs - test.outputs[15:]) ** 2)) == pytest.approx(0.396, abs=5e-4)
    np.testing.assert_allclose(outputs[:, 0], read_arrays(path)["test_1.yhat"], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("bonassi_ph_gru8.pt", "model."), ("bonassi_ph_gru8_lstmobs.ckpt", "state_dict.model.")],
)
def test_the_fused_recipe_follows_the_plant_it_was_trained_on(shared, recipes, name, prefix):
    (test,) = read_signals(shared / "real/data/ph.mat", "U_test", "Y_test").experiments
    model = recipes["fused_gru"](shared / "real/models" / name, prefix)
    outputs = rollout(model, (test.inputs - 14.75) / 2.25).outputs
    assert np.corrcoef(outputs[100:, 0], test.outputs[100:, 0])[0, 1] > 0.99


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "lengths", "sample_time"),
    [
        ("cascaded_tanks.csv", "uEst", "yEst", [1024], 4),
        ("exchanger.csv", "q", "th", [4000], 1),
        ("silverbox.csv", "V1", "V2", [131072], None),
        ("ph.mat", "U", "Y", [6000, 2500, 2500], None),
        ("tclab.txt", "Heater 1,Heater 2", "Temperature 1,Temperature 2", [599], 1),
    ],
)
def test_measurements(shared, name, inputs, outputs, lengths, sample_time):
    data = read_signals(shared / "real" / "data" / name, inputs, outputs)
    assert [len(experiment.inputs) for experiment in data.experiments] == lengths
    assert data.sample_time == (sample_time and pytest.approx(sample_time, rel=0.01))
