"""Compare the model that was read with a runtime's result on the file, from random inputs and states."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from onnx import ModelProto, TensorProto, helper

from ...box import Array
from ...errors import InputError
from ..faults import shortened
from .layers import Port, entries
from .readings import Reading
from .tensors import ANY, Tensor, is_traced

Runner: TypeAlias = Callable[[Mapping[str, np.ndarray]], Mapping[str, Any]]

_TOLERANCE = 1e-5
_ROUNDING = 1e-6
"""A nudge of about ten float32 roundings, to learn how much the model magnifies them."""


class Mismatch(InputError):
    """A runtime computes something else than the model that was read."""


def replay(onnx_model: ModelProto, reading: Reading) -> str | None:
    """A sentence on the outcome, or None without onnxruntime."""
    try:
        import onnxruntime
    except ImportError:
        return None
    runtime = f"onnxruntime {onnxruntime.__version__}"
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    probe, ports, expected = _opened(onnx_model, reading)
    try:
        session = onnxruntime.InferenceSession(probe.SerializeToString(), options, ["CPUExecutionProvider"])

        def run(feeds: Mapping[str, np.ndarray]) -> dict[str, Any]:
            return dict(zip(expected, session.run(list(expected), dict(feeds)), strict=True))

        error = compare(reading, run, runtime, ports, expected)
    except InputError:
        raise
    except Exception as failure:  # Its exceptions have no common base.
        return f"Not compared with {runtime}, which cannot run the file: {shortened(str(failure), 160)}"
    start = (
        "from random non-zero states"
        if ports or (reading.states and not reading.interpreter.trace.unrolled)
        else "on random inputs"
    )
    return f"Agrees with {runtime} to {max(error, 1e-9):.0e}, {start}."


def _opened(
    onnx_model: ModelProto, reading: Reading
) -> tuple[ModelProto, dict[str, Port], dict[str, Tensor]]:
    """A copy of the graph that takes each stored initial state as an input and returns each final state."""
    probe = ModelProto()
    probe.CopyFrom(onnx_model)
    trace, graph = reading.interpreter.trace, probe.graph
    expected = {name: reading.scope.get(name) for name in reading.interpreter.output_names}
    concatenated = [reading.scope.get(node.output[0]) for node in graph.node if node.op_type == "Concat"]
    ports = {}
    for layer in reading.interpreter.layers:
        node = next((node for node in graph.node if node == layer.node), None)
        for port in layer.ports if node else ():
            assert node
            node.input.extend([""] * (port.input_index + 1 - len(node.input)))
            node.output.extend([""] * (port.output_index + 1 - len(node.output)))
            final = node.output[port.output_index] = (
                node.output[port.output_index] or f"replay/{len(expected)}"
            )
            slots = trace.slots(port.state.after)[entries(port.template)]
            expected[final] = trace.tensor(slots, layer.steps - 1, port.template["sample"])
            # An initial state that is also the first output has to stay as it is stored.
            first = port.template["slot"].min()
            if port.given is None and not any(is_traced(v) and first in v["slot"] for v in concatenated):
                name = node.input[port.input_index] = f"replay/start{len(ports)}"
                graph.input.append(
                    helper.make_tensor_value_info(name, _element_type(reading), port.template.shape)
                )
                ports[name] = port
    returned = {output.name for output in graph.output}
    graph.output.extend(
        helper.make_empty_tensor_value_info(name) for name in expected if name not in returned
    )
    return probe, ports, {name: value for name, value in expected.items() if is_traced(value)}


def _element_type(reading: Reading) -> int:
    return reading.signals[0].value.type.tensor_type.elem_type


def compare(
    reading: Reading,
    run: Runner,
    runtime: str,
    ports: Mapping[str, Port] | None = None,
    expected: Mapping[str, Tensor] | None = None,
) -> float:
    """The largest difference, relative to the size of the values. `ports` are states that `run` takes too."""
    experiment = _Experiment(reading, ports or {})
    if expected is None:
        expected = {name: reading.scope.get(name) for name in reading.interpreter.output_names}  # pyright: ignore
    dtype = helper.tensor_dtype_to_np_dtype(_element_type(reading))
    feeds = {name: experiment.values(tensor).astype(dtype) for name, tensor in experiment.fed.items()}
    results = run(feeds)
    slack = 1e3 if _element_type(reading) == TensorProto.FLOAT16 else 1.0
    worst = 0.0
    for name, tensor in expected.items():
        if not (is_traced(tensor) and tensor.size and experiment.covers(tensor)):
            continue
        ours, nudged = experiment.values(tensor), experiment.values(tensor, nudged=True)
        theirs = np.asarray(results[name], np.float64)
        size = 1 + abs(ours).max()
        error = abs(ours.ravel() - theirs.ravel()).max() / size if ours.size == theirs.size else np.inf
        if size < 1e30 and not error <= 10 * slack * (_TOLERANCE + abs(nudged - ours).max() / size):
            raise Mismatch(
                f"Our reading of {name!r} differs from {runtime} by {error:.2g}, so it is not checked. "
                "Please report this, and export the model another way meanwhile."
            )
        worst = max(worst, error)
    return worst


class _Experiment:
    """A simulation from random inputs and states, from which any traced tensor of them can be filled in."""

    def __init__(self, reading: Reading, ports: Mapping[str, Port]) -> None:
        from ...simulation import rollout

        self.reading, self.trace = reading, reading.interpreter.trace
        self.random = np.random.default_rng(0)
        self.fed = {feed.name: reading.scope[feed.name] for feed in (*reading.signals, *reading.states)}
        self.fed |= {name: port.template for name, port in ports.items()}
        layout, model = reading.layout, reading.model
        befores, afters = (
            self._slots([getattr(s, key) for s in reading.carried]) for key in ("before", "after")
        )
        source = self.trace.slots(reading.source)
        outputs = self._slots([reading.output] if reading.output else [])
        self.slots = np.unique(
            np.concatenate(
                [source, befores, afters, outputs, *(t["slot"].ravel() for t in self.fed.values())]
            )
        )
        self.table = np.zeros((layout.samples, layout.steps + 1, len(self.slots)))

        self.table[:, :, self._columns(befores)] = model.initial_state
        for name, tensor in self.fed.items():
            is_start = name not in (feed.name for feed in reading.signals)
            if not (is_start and self.trace.unrolled):
                self._draw(tensor)
        for port in (port for layer in reading.interpreter.layers for port in layer.ports):
            if port.given is not None:
                self._store(port.template, self.values(port.given))
        inputs, initial = self.table[:, :-1, self._columns(source)], self.table[:, 0, self._columns(befores)]
        if model.info.input_range is not None:
            box = model.info.input_range
            inputs = self.table[:, :-1, self._columns(source)] = box.centre + box.radius * inputs

        self.nudged = self.table.copy()
        for table, nudge in [(self.table, 0.0), (self.nudged, _ROUNDING)]:
            moved = [v + nudge * (1 + abs(v)) * self.random.normal(size=v.shape) for v in (inputs, initial)]
            run = rollout(model, *moved)
            table[:, :, self._columns(befores)] = run.states
            table[:, :-1, self._columns(afters)] = run.states[:, 1:]
            table[:, :-1, self._columns(outputs)] = run.outputs

    def _slots(self, terms: Sequence[Any]) -> np.ndarray:
        return np.concatenate([np.zeros(0, int), *map(self.trace.slots, terms)])

    def _columns(self, slots: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.slots, slots)

    def _draw(self, tensor: Tensor) -> None:
        self._store(tensor, self.random.uniform(-1, 1, tensor.shape).astype(np.float16))

    def _store(self, tensor: Tensor, values: np.ndarray) -> None:
        flat = tensor.ravel()
        where = [slice(None) if (flat[key] == ANY).all() else flat[key] for key in ("sample", "time")]
        view, columns = self.table, self._columns(flat["slot"])
        if isinstance(where[1], slice) and not isinstance(where[0], slice):
            view, where = view.swapaxes(0, 1), where[::-1]
        view[where[0], where[1], columns] = values.ravel()

    def covers(self, tensor: Tensor) -> bool:
        return bool(np.isin(tensor["slot"], self.slots).all())

    def values(self, tensor: Tensor, *, nudged: bool = False) -> Array:
        where = (
            np.maximum(tensor["sample"], 0),
            np.maximum(tensor["time"], 0),
            self._columns(tensor["slot"]),
        )
        return (self.nudged if nudged else self.table)[where]
