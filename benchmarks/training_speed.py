"""A forward and backward pass over 32 windows of 300 steps: the compiled rollout, torch.nn.GRU and JAX.

All compute the gradient of the same loss for the same float32 weights, on one thread. JAX is optional.
"""

import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
from threadpoolctl import threadpool_limits
from timing import print_table, seconds_of

WINDOWS, STEPS, ROUNDS = 32, 300, 30


def jax_pass(layer: object, head: object, inputs: np.ndarray, targets: np.ndarray) -> Callable[[], float]:
    import jax
    import jax.numpy as jnp

    weights = [jnp.asarray(p.detach().numpy()) for p in [*layer.parameters(), *head.parameters()]]
    u, y = jnp.asarray(inputs.swapaxes(0, 1)), jnp.asarray(targets.swapaxes(0, 1))

    def loss(weights: list, u: jax.Array, y: jax.Array) -> jax.Array:
        w_in, w_state, b_in, b_state, w_out, b_out = weights

        def step(h: jax.Array, drive: jax.Array) -> tuple[jax.Array, jax.Array]:
            (a_r, a_z, a_n), (h_r, h_z, h_n) = (
                jnp.split(drive, 3, 1),
                jnp.split(h @ w_state.T + b_state, 3, 1),
            )
            z = jax.nn.sigmoid(a_z + h_z)
            h = z * h + (1 - z) * jnp.tanh(a_n + jax.nn.sigmoid(a_r + h_r) * h_n)
            return h, h

        hidden = jax.lax.scan(step, jnp.zeros((WINDOWS, w_state.shape[1])), u @ w_in.T + b_in)[1]
        return jnp.mean((hidden @ w_out.T + b_out - y) ** 2)

    compiled = jax.jit(jax.value_and_grad(loss))
    return lambda: float(jax.block_until_ready(compiled(weights, u, y))[0])


def row(units: int) -> list[object]:
    import torch

    from rnncert.models import Box, GraphBuilder, cells, load
    from rnncert.models.weights import weight_vector
    from rnncert.training import GraphModule, SmallGainCondition
    from rnncert.training.conditions import barrier, settled

    torch.manual_seed(0)
    layer, head = torch.nn.GRU(1, units, batch_first=True), torch.nn.Linear(units, 1)
    inputs, targets = torch.randn(WINDOWS, STEPS, 1), torch.randn(WINDOWS, STEPS, 1)
    graph, recurrent = GraphBuilder(1), load(layer)
    hidden = graph.embed(recurrent, graph.input)[recurrent.require_output()]
    dense = cells.Dense(head.weight.detach().numpy(), head.bias.detach().numpy())
    ours = GraphModule(graph.build(cells.mlp(graph, hidden, [dense])))

    def torch_pass(predict: Callable[[], torch.Tensor]) -> float:
        loss = torch.mean((predict() - targets) ** 2)
        loss.backward()
        return loss.item()

    passes = {
        "ours": partial(torch_pass, lambda: ours(inputs).outputs),
        "torch": partial(torch_pass, lambda: head(layer(inputs)[0])),
    }
    if find_spec("jax"):
        passes["jax"] = jax_pass(layer, head, inputs.numpy(), targets.numpy())
    losses = [work() for work in passes.values()]
    np.testing.assert_allclose(losses, losses[0], rtol=1e-4)
    # Training spends its time inside the condition, so time the penalty there.
    condition, weights = SmallGainCondition(ours.graph, Box([-1.0], [1.0])), 0.3 * weight_vector(ours.graph)
    variables = settled(condition, weights, condition.start)
    passes["penalty"] = partial(barrier, condition, weights, variables, 0.01, 100.0)
    times = {name: [] for name in passes}
    for _ in range(ROUNDS):
        for name, work in passes.items():
            work()  # The others have emptied the processor's caches.
            times[name].append(1000 * seconds_of(work))
    ms = {name: float(np.median(values)) for name, values in times.items()}
    peers = [
        f"{ms[n]:.2f} ({ms[n] / ms['ours']:.1f}×)" if n in ms else "not installed" for n in ("jax", "torch")
    ]
    return [units, f"{ms['ours']:.2f}", *peers, f"{ms['penalty']:.2f}"]


def main() -> None:
    os.environ |= {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
    threadpool_limits(1)  # NumPy is loaded already, so the variable comes too late for it.
    if hasattr(os, "sched_setaffinity"):
        # XLA takes its number of threads from this.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print_table(
        ["units", "GraphModule (ms)", "JAX scan", "torch.nn.GRU", "penalty with gradient"], map(row, (8, 32))
    )


if __name__ == "__main__":
    main()
