import io
import json
import os
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from rnncert.models import InputError
from rnncert.models.loading import load
from rnncert.models.options import ReadOptions
from rnncert.models.simulation import rollout

os.environ["KERAS_BACKEND"] = "torch"
keras = pytest.importorskip("keras")
layers = keras.layers

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
KERAS_2 = Path(__file__).parent / "keras2"
INPUTS = np.random.default_rng(0).uniform(-2, 2, (1, 6, 2)).astype(np.float32)
SEQUENCE = {"return_sequences": True}


def adapted():
    layer = layers.Normalization()
    layer.adapt(3 * INPUTS + 1)
    return layer


STACKS = {
    "simple": lambda: [
        layers.SimpleRNN(3, **SEQUENCE),
        layers.SimpleRNN(3, "relu", use_bias=False, **SEQUENCE),
    ],
    "gru": lambda: [layers.GRU(3, **SEQUENCE), layers.GRU(3, reset_after=False, **SEQUENCE)],
    "gru without bias": lambda: [layers.GRU(3, use_bias=False, activation="softsign", **SEQUENCE)],
    "lstm": lambda: [layers.LSTM(3, **SEQUENCE), layers.LSTM(2, activation="elu", **SEQUENCE)],
    "hard": lambda: [
        kind(3, recurrent_activation="hard_sigmoid", **SEQUENCE) for kind in (layers.GRU, layers.LSTM)
    ],
    "cells": lambda: [
        layers.RNN(layers.GRUCell(3), **SEQUENCE),
        layers.RNN([layers.LSTMCell(2), layers.GRUCell(2), layers.GRUCell(2)], **SEQUENCE),
    ],
    "scalers": lambda: [
        *(
            adapted(),
            layers.Rescaling(0.5, 0.1),
            layers.GRU(3, **SEQUENCE),
            layers.BatchNormalization(scale=False),
        ),
        layers.Normalization(mean=[1.0, 2, 3], variance=[1.0, 4, 9], invert=True),
    ],
    "heads": lambda: [
        *(
            layers.GRU(3, **SEQUENCE),
            layers.Dropout(0.5),
            layers.Dense(3, "silu"),
            layers.Dense(3, "leaky_relu"),
        ),
        *(
            layers.TimeDistributed(layers.Dense(3)),
            layers.PReLU(shared_axes=[1]),
            layers.Dense(3, use_bias=False),
        ),
        *(
            layers.ReLU(0.5, 0.1),
            layers.ELU(0.7),
            layers.Activation("tanh"),
            layers.Dense(2, layers.LeakyReLU(0.3)),
        ),
    ],
    "causal": lambda: [layers.Conv1D(3, 3, padding="causal", dilation_rate=2), layers.GRU(2, **SEQUENCE)],
    "nested": lambda: [
        keras.Sequential([layers.GRU(3, **SEQUENCE), layers.Dense(3)]),
        layers.GRU(3, **SEQUENCE),
    ],
    "window": lambda: [layers.LSTM(3), layers.Flatten(), layers.Dense(1)],
}


@pytest.fixture(params=["keras", "h5"])
def saved(request, tmp_path):
    def save(model):
        generator = np.random.default_rng(0)
        for weight in model.weights:
            if "count" not in weight.name:
                weight.assign(generator.uniform(0.5 if "variance" in weight.name else -1, 1, weight.shape))
        model.save(tmp_path / f"model.{request.param}")
        return tmp_path / f"model.{request.param}"

    return save


def sequential(*stack):
    return keras.Sequential([keras.Input((6, 2)), *stack])


def assert_gives(model, expected, initial=None):
    expected = np.atleast_2d(expected.detach().numpy()[0])
    outputs = rollout(model, INPUTS[0], initial).outputs
    np.testing.assert_allclose(outputs[-len(expected) :], expected, atol=1e-5)


@pytest.mark.parametrize("name", STACKS)
def test_keras_3_agrees(saved, name):
    net = sequential(*STACKS[name]())
    model = load(saved(net))
    assert_gives(model, net(INPUTS))
    assert "agree with keras 3" in model.info.replay
    assert "window of 6 steps" in model.info.assumptions[0]


@pytest.mark.parametrize("suffix", ["keras", "h5"])
@pytest.mark.parametrize("name", ["sequential", "functional"])
def test_keras_2_agrees(name, suffix):
    expected = json.loads((KERAS_2 / "expected.json").read_text())
    model = load(KERAS_2 / f"{name}.{suffix}")
    assert model.info.file_format == "Keras 2"
    np.testing.assert_allclose(rollout(model, expected["inputs"]).outputs, expected[name], atol=1e-5)


def test_a_functional_model_with_skips_and_its_state_passed_in(saved):
    first, second, hidden, cell = (keras.Input(shape) for shape in [(None, 1), (None, 1), (3,), (3,)])
    inputs = layers.Concatenate()([first, second])
    outputs, *state = layers.LSTM(3, return_state=True, **SEQUENCE)(inputs, initial_state=[hidden, cell])
    outputs = layers.Multiply()([layers.Dense(2)(outputs), inputs])
    outputs = 1.0 - layers.Average()([outputs, layers.Subtract()([inputs, outputs * 2.0])]) / 4.0 + inputs
    net = keras.Model([first, second, hidden, cell], [outputs, *state])
    model, start = load(saved(net)), np.linspace(-1, 1, 6, dtype=np.float32)
    expected = net([INPUTS[..., :1], INPUTS[..., 1:], start[None, :3], start[None, 3:]])[0]
    assert_gives(model, expected, start)
    assert not any("resets" in sentence for sentence in model.info.assumptions)


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "relu", "relu6", "silu", "softsign"])
def test_an_activation_called_as_a_function(name):
    inputs = keras.Input((None, 2))
    net = keras.Model(inputs, layers.GRU(3, **SEQUENCE)(getattr(keras.ops, name)(4.0 * inputs)))
    assert_gives(load(net), net(INPUTS))


def test_a_live_stateful_model_is_not_said_to_reset():
    net = keras.Sequential([keras.Input(batch_shape=(1, None, 2)), layers.GRU(3, stateful=True, **SEQUENCE)])
    model = load(net)
    assert model.info.assumptions == ()
    assert_gives(model, net(INPUTS))


def test_bfloat16_weights(tmp_path):
    net = sequential(layers.GRU(3, dtype="bfloat16", recurrent_initializer="he_normal", **SEQUENCE))
    net.save(tmp_path / "model.keras")
    wide = sequential(layers.GRU(3, **SEQUENCE))
    wide.set_weights([weight.value.float().detach().numpy() for weight in net.weights])
    assert_gives(load(tmp_path / "model.keras"), wide(INPUTS))


class Doubling(layers.Layer):
    def call(self, inputs):
        return 2 * inputs


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: layers.GRU(2, go_backwards=True, **SEQUENCE), "runs backwards"),
        (lambda: layers.Bidirectional(layers.GRU(1, **SEQUENCE)), "bidirectional"),
        (lambda: layers.Lambda(lambda x: x * 2), "stored code"),
        (lambda: layers.Masking(), "hold their state|mask"),
        (lambda: layers.Conv1D(2, 3, strides=2), "not a signal over sample time"),
        (lambda: layers.LSTM(2, activation="gelu", **SEQUENCE), "activation"),
        (lambda: layers.Dense(2, activation=lambda x: x), "code is not in the file"),
        (Doubling, "cannot be read"),
    ],
)
@pytest.mark.parametrize("saved", ["keras"], indirect=True)
def test_other_layers_are_refused_but_the_rest_can_be_named(saved, other, message):
    net = sequential(other(), layers.GRU(3, name="plant", **SEQUENCE))
    path = saved(net)
    with pytest.raises(InputError, match=f'({message}).*--layer with one of "plant"'):
        load(path)
    assert_gives(load(path, ReadOptions(layer="plant")), net.layers[-1](INPUTS))


def test_an_encoder_and_decoder_are_refused(saved):
    inputs = keras.Input((None, 2))
    outputs = layers.GRU(3, **SEQUENCE)(inputs, initial_state=layers.GRU(3)(inputs))
    with pytest.raises(InputError, match="set by another layer"):
        load(saved(keras.Model(inputs, outputs)))


def test_a_state_that_is_changed_on_its_way_out_is_refused(saved):
    inputs, hidden = keras.Input((None, 2)), keras.Input((3,))
    outputs, state = layers.GRU(3, return_state=True, **SEQUENCE)(inputs, initial_state=hidden)
    with pytest.raises(InputError, match="does not return"):
        load(saved(keras.Model([inputs, hidden], [outputs, layers.Dense(3)(state)])))


def test_a_shared_layer_is_refused(saved):
    inputs, layer = keras.Input((None, 2)), layers.GRU(2, **SEQUENCE)
    with pytest.raises(InputError, match="called 2 times"):
        load(saved(keras.Model(inputs, layer(layers.Dense(2)(layer(inputs))))))


@pytest.mark.parametrize(
    "head", [layers.LayerNormalization, lambda: layers.Dense(2, "softmax"), layers.Flatten]
)
@pytest.mark.parametrize("saved", ["h5"], indirect=True)
def test_a_head_that_cannot_be_bounded_leaves_the_state(saved, head):
    model = load(saved(sequential(layers.GRU(3, **SEQUENCE), head())))
    assert (model.state_size, model.output) == (3, None)


def test_weights_without_an_architecture_are_refused(tmp_path):
    sequential(layers.GRU(3)).save_weights(tmp_path / "model.weights.h5")
    with pytest.raises(InputError, match="not save_weights"):
        load(tmp_path / "model.weights.h5")


@pytest.mark.parametrize("as_link", [True, False])
def test_links_to_other_files_are_not_followed(tmp_path, as_link):
    path, name = shutil.copy(KERAS_2 / "functional.h5", tmp_path), "model_weights/gru_1/gru_1/gru_cell/bias:0"
    with h5py.File(path, "a") as file:
        del file[name]
        if as_link:
            file[name] = h5py.ExternalLink(str(KERAS_2 / "functional.h5"), name)
        else:
            file.create_dataset(name, (2, 9), "f4", external=[(str(tmp_path / "other"), 0, 72)])
    with pytest.raises(InputError, match="points to another file"):
        load(path)


@pytest.mark.parametrize("separator", ["/", "\\"])
@pytest.mark.parametrize("saved", ["keras"], indirect=True)
def test_keras_2_13_numbers_layers_with_weights_in_steps_of_two(saved, separator, tmp_path):
    net = sequential(*(layers.GRU(2, name=name, **SEQUENCE) for name in "abc"))
    with zipfile.ZipFile(saved(net)) as new, zipfile.ZipFile(tmp_path / "old.keras", "w") as old:
        with h5py.File(stream := io.BytesIO(), "w") as file:
            for key, layer in zip(["gru", "gru_2", "gru_4"], net.layers, strict=True):
                group = separator.join(["_layer_checkpoint_dependencies", key, "cell"])
                for index, array in enumerate(layer.get_weights()):
                    file[f"{group}/vars/{index}"] = array
        old.writestr("model.weights.h5", stream.getvalue())
        old.writestr("config.json", new.read("config.json"))
        old.writestr("metadata.json", json.dumps({"keras_version": "2.13.1"}))
    assert_gives(load(tmp_path / "old.keras"), net(INPUTS))
    assert_gives(load(tmp_path / "old.keras", ReadOptions(layer="c")), net.layers[2](INPUTS))


@pytest.mark.parametrize("saved", ["keras"], indirect=True)
def test_a_gate_of_one_unit_is_broadcast_over_features_but_a_last_step_not_over_time(saved):
    def gated(**settings):
        inputs = keras.Input((6, 2))
        product = layers.Multiply()([layers.GRU(1, **settings)(inputs), inputs])
        return keras.Model(inputs, layers.GRU(2, **SEQUENCE)(product))

    net = gated(**SEQUENCE)
    assert_gives(load(saved(net)), net(INPUTS))
    with pytest.raises(InputError, match="one time step with a whole sequence"):
        load(saved(gated()))
