"""Regrouping sums, splitting gates and finding blends never changes what a step computes."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_files import node, noise, run, write

from rnncert.models.loading import load
from rnncert.models.simulation import step


def random_step(path, seed):
    """A program on vectors of three, rich in gates, near-blends, slices and shared values."""
    random = np.random.default_rng(seed)
    nodes, constants, values = [], {"one": 1.0}, ["u", "h"]

    def emit(operator, *inputs, **attributes):
        nodes.append(node(f"v{len(nodes)} = {operator} {' '.join(inputs)}", **attributes))
        return nodes[-1].output[0]

    def stored(array):
        constants[name := f"k{len(constants)}"] = array
        return name

    def dense(source, columns=3):
        return emit(
            "Gemm",
            source,
            stored(random.uniform(-0.6, 0.6, (3, columns))),
            stored(random.uniform(-1, 1, columns)),
        )

    def rows(source, count):
        return emit("Gather", source, stored(random.integers(count, size=3)), axis=1)

    gates = [emit("Sigmoid", dense("h")), rows(emit("HardSigmoid", dense("u", 6)), 6)]
    operations = [
        lambda a, b, z: dense(a),
        lambda a, b, z: emit("Tanh", a),
        lambda a, b, z: emit("Add", a, b),
        lambda a, b, z: emit("Sub", a, b),
        lambda a, b, z: emit("Mul", z, a),
        lambda a, b, z: emit("Mul", a, emit("Sub", "one", z)),
        lambda a, b, z: emit("Mul", a, stored(random.choice([-1.0, 0.0, 0.5, 1.0], 3))),
        lambda a, b, z: emit("Add", a, stored(random.uniform(-1, 1, 3))),
        lambda a, b, z: emit("Add", a, emit("Mul", z, emit("Sub", b, a))),
        lambda a, b, z: emit("Add", emit("Mul", z, a), emit("Mul", emit("Sub", "one", z), b)),
        lambda a, b, z: rows(emit("Concat", a, b, z, axis=1), 9),
    ]
    for _ in range(10):
        operands = [*random.choice([*values[-4:], "h"], 2), random.choice(gates)]
        values.append(operations[random.integers(len(operations))](*operands))
    skip = dense("u")
    nodes += [node(f"y = Add {values[-2]} {skip}"), node(f"h_next = Identity {values[-1]}")]
    return write(path, nodes, {"u": ["batch", 3], "h": ["batch", 3]}, ["y", "h_next"], constants)


@settings(max_examples=80)
@given(st.integers(0, 2**31))
def test_a_random_step_keeps_its_values(tmp_path, seed):
    path, inputs, states = random_step(tmp_path / "step.onnx", seed), noise(8, 3), noise(8, 3, seed=1)
    outputs, next_states = run(path, inputs, states)
    np.testing.assert_allclose(step(load(path), states, inputs), [next_states, outputs], rtol=1e-5, atol=1e-5)
