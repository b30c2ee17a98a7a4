"""Compare the model that was read with a runtime's result on the file, from random inputs and states."""

from typing import Any

from ..faults import shortened
from .experiment import Experiment
from .file import tidy
from .layers import Port, entries
from .protos import ModelProto, ValueInfoProto, declared
from .readings import Reading, Run
from .tensors import is_traced


def replay(reading: Reading) -> str | None:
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
    probe, ports, expected = _opened(reading.run)
    experiment = Experiment(reading, ports)
    # The runtime gets only what has been traced, so nothing else in the file can make it hang.
    expected = {name: value for name, value in expected.items() if experiment.covers(value)}
    del probe.graph.output[:]
    probe.graph.output.extend(ValueInfoProto(name=name) for name in expected)
    tidy(probe.graph)
    for index in reversed(range(len(probe.graph.input))):
        if probe.graph.input[index].name not in experiment.feeds:
            del probe.graph.input[index]
    probe.ir_version = max(probe.ir_version, 4)  # Before that, weights had to be listed as inputs.
    try:
        session = onnxruntime.InferenceSession(probe.SerializeToString(), options, ["CPUExecutionProvider"])
        results = dict(zip(expected, session.run(list(expected), experiment.feeds), strict=True))
    except Exception as failure:  # Its exceptions have no common base.
        return f"Not compared with {runtime}, which cannot run the file: {shortened(str(failure), 160)}"
    error = experiment.compare(results, runtime, expected)
    return f"Agrees with {runtime} to {max(error, 1e-9):.0e}, {experiment.conditions}."


def _opened(run: Run) -> tuple[ModelProto, dict[str, Port], dict[str, Any]]:
    """A copy of the graph that takes stored initial states as inputs, and the values to compare in it."""
    probe = ModelProto()
    probe.CopyFrom(run.onnx_model)
    expected, ports = run.outputs, {}
    concatenated = [run.scope[node.output[0]] for node in run.graph.node if node.op_type == "Concat"]
    for port in run.ports:
        if port.node not in run.graph.node:
            continue  # It lies in a function or a branch.
        node = probe.graph.node[list(run.graph.node).index(port.node)]
        node.input.extend([""] * (port.input_index + 1 - len(node.input)))
        node.output.extend([""] * (port.output_index + 1 - len(node.output)))
        final = node.output[port.output_index] = node.output[port.output_index] or f"replay/{len(expected)}"
        slots = run.trace.slots(port.state.after)[entries(port.template)]
        expected[final] = run.trace.tensor(slots, port.steps - 1, port.template["sample"])
        # An initial state that is also the first output has to stay as it is stored.
        first = port.template["slot"].min()
        if port.given is None and not any(is_traced(v) and first in v["slot"] for v in concatenated):
            name = node.input[port.input_index] = f"replay/start{len(ports)}"
            probe.graph.input.append(declared(name, run.element_type, port.template.shape))
            ports[name] = port
    return probe, ports, expected
