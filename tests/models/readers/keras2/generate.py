"""Write the Keras 2 files in this folder, and what Keras 2 computes from them.

Keras 2 needs TensorFlow, which the tests do not, so the files are committed. To make them again, run this
script in an environment with `pip install tensorflow-cpu tf-keras`.
"""

import json
from pathlib import Path

import numpy as np
import tf_keras as keras
from tf_keras import layers

FOLDER = Path(__file__).parent
SEQUENCE = {"return_sequences": True}


def sequential():
    return keras.Sequential(
        [
            layers.Normalization(mean=[0.1, -0.2], variance=[0.5, 2.0], input_shape=(None, 2)),
            layers.GRU(3, reset_after=False, recurrent_activation="hard_sigmoid", **SEQUENCE),
            layers.LSTM(2, recurrent_activation="hard_sigmoid", **SEQUENCE),
            layers.BatchNormalization(),
            layers.TimeDistributed(layers.Dense(2)),
            layers.LeakyReLU(0.2),
        ]
    )


def functional():
    inputs = keras.Input((None, 2))
    first = layers.GRU(3, **SEQUENCE)(inputs)
    inner = keras.Sequential([layers.SimpleRNN(2, activation="relu", **SEQUENCE), layers.Dense(2)])
    second = inner(layers.Concatenate()([first, inputs]))
    return keras.Model(inputs, layers.Add()([second, inputs]))


def main():
    generator = np.random.default_rng(0)
    inputs = generator.uniform(-2, 2, (1, 8, 2)).astype("float32")
    expected = {"inputs": inputs[0].tolist()}
    for build in (sequential, functional):
        model = build()
        for weight in model.weights:
            low = 0.5 if "variance" in weight.name else -1
            weight.assign(generator.uniform(low, 1, weight.shape))
        expected[build.__name__] = model(inputs).numpy()[0].tolist()
        for suffix in ("h5", "keras"):
            model.save(FOLDER / f"{build.__name__}.{suffix}")
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
