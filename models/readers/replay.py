"""Compare our reading of each recurrent layer with the framework's own layer, from non-zero states.

The framework gets a stock layer and the weights. It never opens the file, so nothing stored there runs.
"""

import importlib
import sys
from collections.abc import Iterator

import numpy as np

from ..builder import GraphBuilder
from ..errors import InputError
from .network import Network
from .operations import Operation, Reference

_BATCH, _STEPS = 16, 1  # One step, since over more an unstable layer would magnify rounding.


def replay(network: Network, *, import_runtime: bool) -> str | None:
    """A sentence on the outcome, or None if the framework is not at hand. A mismatch is an error.

    Importing a framework takes seconds, so without `import_runtime` only one that is loaded is used.
    """
    checked, worst, package = [], 0.0, ""
    for name, operation, reference in _references(network):
        package = reference.package
        if not _available(reference, import_runtime):
            return None
        error = _difference(operation, reference)
        if not error <= reference.tolerance:
            raise InputError(
                f'Our reading of the layer "{name}" differs from {package} by {error:.2g}, so it is not '
                "checked. Please report this, and export the model to ONNX meanwhile."
            )
        checked.append(name)
        worst = max(worst, reference.tolerance)
    if not checked:
        return None
    runtime = f"{package} {sys.modules[package].__version__}"
    return (
        f"The recurrent layers ({', '.join(checked)}) agree with {runtime} "
        f"to {worst:g}, from random non-zero states."
    )


def _references(network: Network) -> Iterator[tuple[str, Operation, Reference]]:
    for layer in network.layers:
        for name, operation in (layer.operation.parts or {layer.name: layer.operation}).items():
            if operation.reference:
                yield name, operation, operation.reference


def _available(reference: Reference, import_runtime: bool) -> bool:
    if import_runtime:
        try:
            importlib.import_module(reference.package)
        except ImportError:  # Keras raises this too when its back end is missing.
            return False
    version = getattr(sys.modules.get(reference.package), "__version__", "0")
    return int(version.partition(".")[0]) >= reference.since


def _difference(operation: Operation, reference: Reference) -> float:
    from ..simulation import rollout

    assert operation.write and operation.input_size
    graph = GraphBuilder(operation.input_size)
    model = graph.build(operation.write(graph, graph.input))
    generator = np.random.default_rng(0)
    inputs = generator.uniform(-1, 1, (_BATCH, _STEPS, model.input_size))
    states = generator.uniform(-1, 1, (_BATCH, model.state_size))
    ours, theirs = rollout(model, inputs, states).outputs, np.asarray(reference.run(inputs, states))
    with np.errstate(all="ignore"):
        return float(np.max(abs(ours - theirs)) / (1 + np.max(abs(ours))))
