"""The compiled simulator against a plain NumPy reading of the graph, and its derivatives against that."""

import os
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from numba.core import config
from numpy.testing import assert_allclose, assert_array_equal
from random_models import KINDS, random_model

from rnncert.models import GraphBuilder, InputError
from rnncert.models.functions import ELU, RELU, SIGMOID, SOFTSIGN, TANH
from rnncert.models.graph import Activation, Affine, Blend, Product
from rnncert.models.kernel import batches
from rnncert.models.kernel.batches import Run
from rnncert.models.simulation import linearise, respond, rollout, rollout_gradient, signal_values, step
from rnncert.models.weights import weight_vector, with_weights

BATCHES = [(), (2,), (5,), (3, 13)]


def apply(function, a):
    return {
        "sigmoid": lambda: 1 / (1 + np.exp(-a)),
        "tanh": lambda: np.tanh(a),
        "softsign": lambda: a / (1 + abs(a)),
        "elu": lambda: np.where(a > 0, a, np.expm1(a)),
        "clip": lambda: np.clip(a, function.low, function.high),
    }[function.kind]()


def plain_values(model, x, u):
    values = {0: u} | {b.signal: x[..., s] for b, s in zip(model.states, model.state_slices, strict=True)}
    for signal, node in enumerate(model.nodes):
        match node:
            case Affine():
                terms = [values[s] @ w.T for s, w in zip(node.sources, node.weights, strict=True)]
                values[signal] = sum(terms, node.bias + 0 * u[..., :1])
            case Activation():
                values[signal] = apply(node.function, values[node.source])
            case Product():
                values[signal] = values[node.left] * values[node.right]
            case Blend():
                gate = apply(node.function, values[node.gate])
                values[signal] = gate * values[node.kept] + (1 - gate) * values[node.fresh]
    return values


def plain_rollout(model, inputs, initial):
    states, outputs = [initial], []
    for u in np.moveaxis(inputs, -2, 0):
        values = plain_values(model, states[-1], u)
        states.append(np.concatenate([values[block.next] for block in model.states], -1))
        outputs.append(values[model.output])
    return np.stack(states, -2), np.stack(outputs, -2)


def tangled_model(seed):
    """Slices, concatenations, shuffles, constants and shared operands, at sizes about a vector's length."""
    rng = np.random.default_rng(seed)
    graph, size = GraphBuilder(2), int(rng.integers(3, 40))
    x, held = graph.state("a", "x", size), graph.state("a", "held", 2)
    wide = graph.affine((rng.normal(size=(3 * size, size)) / size, x), (rng.normal(size=(3 * size, 2)), held))
    first, second, third = (graph.select(wide, slice(i * size, (i + 1) * size)) for i in range(3))
    joined = graph.concatenate(graph.select(first, slice(2, None)), graph.scale(graph.input, [0.0, 2.0], 0.5))
    mixed = graph.affine(
        (np.eye(size), third),
        (rng.normal(size=(size, 2)), graph.input),
        (np.zeros((size, size)), x),
        trainable=False,
    )
    total = graph.add(graph.product(joined, joined), graph.select(second, rng.permutation(size)), mixed)
    total = graph.add(total, graph.constant(rng.normal(size=size)), graph.affine(bias=rng.normal(size=size)))
    graph.update(x, graph.activation(TANH, graph.scale(total, 0.3)))
    graph.update(held, graph.input)
    return graph.build(graph.select(x, slice(size - 2, None)))


@pytest.fixture(params=[*KINDS, 0, 1, 2, 3])
def model(request):
    if isinstance(request.param, int):
        return tangled_model(request.param)
    return random_model(request.param, units=5, inputs=2, outputs=2, scale=1.0)


def draw(model, batch, steps=6):
    rng = np.random.default_rng(len(batch))
    return rng.normal(size=(*batch, steps, model.input_size)), rng.normal(size=(*batch, model.state_size))


def unary(function):
    graph = GraphBuilder(1)
    state = graph.state("a", "x", 1)
    graph.update(state, state)
    return graph.build(graph.activation(function, graph.input))


@pytest.mark.parametrize("batch", BATCHES)
def test_values_match_numpy(model, batch):
    inputs, initial = draw(model, batch)
    states, outputs = plain_rollout(model, inputs, initial)
    results = (
        *rollout(model, inputs, initial),
        *respond(model, inputs, initial),
        *step(model, initial, inputs[..., 0, :]),
    )
    expected = (states, outputs, states[..., -1, :], outputs, states[..., 1, :], outputs[..., 0, :])
    for actual, wanted in zip(results, expected, strict=True):
        assert_allclose(actual, wanted, atol=1e-13, rtol=1e-13, strict=True)
    values = plain_values(model, initial, inputs[..., 0, :])
    for signal, value in enumerate(signal_values(model, initial, inputs[..., 0, :])):
        assert_allclose(value, values[signal], atol=1e-13, strict=True)


@pytest.mark.parametrize("batch", BATCHES)
def test_jacobians_match_differences(model, batch):
    inputs, x = draw(model, batch)
    u, (moves, dx) = inputs[..., 0, :], draw(model, (), 1)
    du, found = moves[0], linearise(model, x, inputs[..., 0, :])
    ahead, behind = (step(model, x + h * dx, u + h * du) for h in (1e-6, -1e-6))
    assert_allclose(found.a @ dx + found.b @ du, (ahead[0] - behind[0]) / 2e-6, atol=1e-7)
    assert_allclose(found.c @ dx + found.d @ du, (ahead[1] - behind[1]) / 2e-6, atol=1e-7)
    assert_array_equal(found.next_state, step(model, x, u)[0])
    assert_array_equal(found.output, step(model, x, u)[1])


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("weights", [False, True])
def test_gradients_match_differences(model, batch, weights):
    rng = np.random.default_rng(7)
    (inputs, initial), vector = draw(model, batch), weight_vector(model)
    on_states, on_outputs = (rng.normal(size=part.shape) for part in rollout(model, inputs, initial))
    on_states = on_states if weights else None
    du, dx, dw = (rng.normal(size=part.shape) for part in (inputs, initial, vector))

    def cost(h):
        changed = with_weights(model, vector + h * dw * weights)
        states, outputs = plain_rollout(changed, inputs + h * du, initial + h * dx)
        return np.vdot(outputs, on_outputs) + (np.vdot(states, on_states) if weights else 0)

    found = rollout_gradient(
        model, inputs, initial, state_cotangent=on_states, output_cotangent=on_outputs, weights=weights
    )
    slope = np.vdot(found.inputs, du) + np.vdot(found.initial, dx) + (found.weights @ dw if weights else 0)
    assert slope == pytest.approx((cost(1e-7) - cost(-1e-7)) / 2e-7, rel=1e-5, abs=1e-6)


def test_a_run_gives_the_same_bits_alone_and_in_a_batch(model):
    inputs, initial = draw(model, (20,), 30)
    assert_array_equal(
        rollout(model, inputs, initial).states[17], rollout(model, inputs[17], initial[17]).states
    )


def test_single_precision_and_swapped_weights(model):
    inputs, initial = draw(model, (40,), 50)
    vector = 0.7 * weight_vector(model)
    run = Run(model, inputs, initial, weights=vector, dtype=np.float32)
    exact = rollout_gradient(with_weights(model, vector), inputs, initial, output_cotangent=1.0, weights=True)
    assert run.outputs.dtype == np.float32
    assert_allclose(run.outputs, rollout(with_weights(model, vector), inputs, initial).outputs, atol=1e-5)
    assert_allclose(run.gradient(None, 1.0)[2], exact.weights, atol=1e-5 * abs(exact.weights).max())


@pytest.mark.parametrize(
    ("function", "exact"),
    [
        (SIGMOID, lambda a: 1 / (1 + mpmath.exp(-a))),
        (TANH, mpmath.tanh),
        (ELU, lambda a: a if a > 0 else mpmath.expm1(a)),
        (SOFTSIGN, lambda a: a / (1 + abs(a))),
    ],
)
def test_functions_are_accurate_to_a_few_ulps(function, exact):
    sizes = np.concatenate([np.geomspace(1e-300, 690, 300), np.linspace(0, 20, 1500)])
    points = np.concatenate([sizes, -sizes])
    with mpmath.workdps(40):
        expected = [float(exact(mpmath.mpf(point))) for point in points]
    assert_allclose(rollout(unary(function), points[:, None]).outputs[:, 0], expected, rtol=4 * 2.0**-52)
    single = Run(unary(function), points[:, None, None], dtype=np.float32).outputs.ravel()
    assert_allclose(single, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("function", [SIGMOID, TANH, ELU, RELU])
def test_infinities_saturate_and_nan_is_kept(function):
    outputs = rollout(unary(function), np.array([[-np.inf], [np.inf], [np.nan]])).outputs[:, 0]
    assert_allclose(outputs, [function.low, function.high, np.nan], atol=1e-300)


def test_a_nan_stays_in_its_own_sample():
    model = random_model("lstm")
    inputs, initial = draw(model, (19,))
    inputs[18, 2] = np.nan
    assert np.isnan(rollout(model, inputs, initial).outputs).any(axis=(1, 2)).tolist() == [False] * 18 + [
        True
    ]


def test_threads_change_nothing(monkeypatch):
    model = random_model("gru_after")
    inputs, initial = draw(model, (70,))

    def results():
        gradient = rollout_gradient(model, inputs, initial, output_cotangent=1.0, weights=True)
        return *rollout(model, inputs, initial), *gradient, *linearise(model, initial, inputs[:, 0])

    alone = results()
    monkeypatch.setattr(batches, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(config, "NUMBA_NUM_THREADS", 3)
    for shared, expected in zip(results(), alone, strict=True):
        assert_allclose(shared, expected, rtol=1e-12)


def test_empty_batches_and_no_output():
    model = random_model("rnn")
    assert rollout(model, np.empty((0, 4, 1))).states.shape == (0, 5, 3)
    assert_array_equal(rollout(model, np.empty((0, 1)), np.ones(3)).states, np.ones((1, 3)))
    assert linearise(model, np.empty((0, 3)), np.zeros(1)).a.shape == (0, 3, 3)
    graph = GraphBuilder(1)
    graph.embed(model, graph.input)
    assert rollout(graph.build(None), np.ones((5, 4, 1))).outputs.shape == (5, 4, 0)


@pytest.mark.parametrize(("inputs", "initial"), [((4, 2), (3,)), ((4,), (3,)), ((4, 1), (2,)), ((4, 1), ())])
def test_wrong_shapes_are_refused(inputs, initial):
    with pytest.raises(InputError, match="have shape"):
        rollout(random_model("rnn"), np.zeros(inputs), np.zeros(initial))


def test_a_processor_without_wide_vectors_or_a_cache_folder(tmp_path):
    script = """
from rnncert.models.kernel.simd import VECTOR_BYTES
from test_simulation import *
assert VECTOR_BYTES == 64
for batch in BATCHES:
    test_values_match_numpy(tangled_model(0), batch)
    test_gradients_match_differences(random_model("stack"), batch, True)
"""
    folder = os.path.dirname(__file__)
    settings = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": "",
        "PYTHONPATH": os.pathsep.join([folder, os.path.dirname(folder)]),
    }
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, cwd=tmp_path, check=True)
