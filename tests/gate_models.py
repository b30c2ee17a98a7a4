"""Small models with each verdict, as files in a project folder."""

from functools import cache
from pathlib import Path

import numpy as np
from random_models import random_model

from rnncert.models import GraphBuilder, cells
from rnncert.models.simulation import rollout
from rnncert.models.writers.onnx import to_onnx


def elman(input_weight, state_weight, name="rnn"):
    graph = GraphBuilder(1)
    gate = cells.Gate(
        np.array(input_weight, float), np.array(state_weight, float), np.zeros(len(state_weight))
    )
    return graph.build(cells.elman(graph, graph.input, gate, name=name).after)


@cache
def model_that_is(verdict):
    match verdict:
        case "proved":
            return random_model("gru_after", scale=0.3)
        case "refuted":
            return elman([[0.1]], [[2.0]])
        case "statistical":
            return random_model("gru_after", scale=1.2, units=12)
        case "unknown":
            # x⁺ = tanh x forgets, but more slowly than any exponential.
            return elman([[0.0]], [[1.0]])


def save(path, model="proved"):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(to_onnx(model_that_is(model) if isinstance(model, str) else model))
    return path


def measurements(model, amplitude=0.8, noise=0.1):
    """The model's own response, with noise that is this share of its spread."""
    generator = np.random.default_rng(0)
    inputs = np.repeat(generator.uniform(-amplitude, amplitude, 60), 5)
    outputs = rollout(model, inputs[:, None]).outputs[:, 0]
    return {"u": inputs, "y": outputs + noise * outputs.std() * generator.normal(size=len(inputs))}


def save_data(path, columns):
    np.savetxt(
        path, np.column_stack(list(columns.values())), delimiter=",", header=",".join(columns), comments=""
    )


def statuses(checked):
    return {finding.id: finding.status for finding in checked.findings}
