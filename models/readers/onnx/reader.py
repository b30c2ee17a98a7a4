"""Choose how to read an ONNX graph, and confirm the reading."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...graph import Model
from ...metadata import ONNX_KEY, Metadata
from ...options import ReadOptions
from ..faults import parsing
from . import scope
from .experiment import Experiment, Mismatch
from .file import open_model
from .layers import ALONE
from .pairing import pair_by_name
from .protos import ModelProto
from .readings import Reading, signal_inputs
from .replay import replay
from .sequences import read_sequence, recurrent_nodes, returns_state
from .steps import close_loop, read_function, read_step, sizes
from .unrolled import ONE_STEP, read_unrolled


@contextmanager
def guarded() -> Iterator[None]:
    """Weights that are not finite are refused when the model is built, so NumPy need not warn of them."""
    with parsing("an ONNX model"), np.errstate(all="ignore"):
        yield


def onnx_layers(path: Path) -> dict[str, str]:
    """The names that `--layer` accepts, each with a short description."""
    from .isolation import named_layers, summary

    with guarded():
        return {name: summary(node) for name, node in named_layers(open_model(Path(path))).items()}


def read_onnx(path: Path, options: ReadOptions | None = None) -> Model:
    options = options or ReadOptions()
    with guarded():
        onnx_model = open_model(Path(path))
        if options.layer is not None:
            return _read_layer(onnx_model, options.layer)
        reading = read_graph(onnx_model, options)
        for entry in onnx_model.metadata_props:
            if entry.key == ONNX_KEY:
                reading = replace(
                    reading, model=Metadata.model_validate_json(entry.value).applied_to(reading.model)
                )
        if reading.interpreter.layers or reading.interpreter.trace.unrolled:
            reading = reading.noting(*scope.on_calls(reading))
        return finished(reading, replay(onnx_model, reading), options)


def finished(reading: Reading, replayed: str | None, options: ReadOptions) -> Model:
    model = reading.noting(*scope.on_inputs(reading), *scope.on_outputs(reading)).model.with_info(
        replay=replayed
    )
    return close_loop(model, options) if options.is_nnarx else model


def _read_layer(onnx_model: ModelProto, name: str) -> Model:
    from .isolation import isolate

    alone, started = isolate(onnx_model, name)
    reading = read_sequence(alone)
    reading = reading.noting("The input is the layer's own, and the output its sequence of states.")
    if started or reading.states:
        reading = reading.noting("The file gives the layer an initial state from the data. Here it is zero.")
    return finished(reading, replay(alone, reading), ReadOptions())


def read_graph(onnx_model: ModelProto, options: ReadOptions) -> Reading:
    recurrent = bool(recurrent_nodes(onnx_model))
    if options.is_nnarx:
        if recurrent:
            raise InputError("It has recurrent nodes, so it is not the MLP of an NNARX. Leave the lags out.")
        return read_function(onnx_model)
    first, second = (_read_recurrent, read_step) if recurrent else (_read_repeated, read_step)
    if len(signal_inputs(onnx_model.graph)) == 1:
        return first(onnx_model)
    try:
        return first(onnx_model)
    except _NotOneSequence:
        return second(onnx_model)
    except InputError as refusal:
        try:
            return second(onnx_model)
        except InputError:
            if recurrent or isinstance(refusal, Mismatch):
                raise refusal from None
            raise


class _NotOneSequence(InputError):
    """The graph takes one step, and carries more from call to call than its recurrent nodes do."""


def _read_recurrent(onnx_model: ModelProto) -> Reading:
    reading = read_sequence(onnx_model)
    others = [feed for feed in reading.signals if len(reading.signals) > 1]
    outputs = sizes({name: reading.scope[name] for name in reading.interpreter.output_names})
    pairs = pair_by_name({feed.name: reading.scope[feed.name].size for feed in others}, outputs)
    altered = [feed for feed in reading.states if not returns_state(reading, feed)]
    if reading.layout.steps == 1 and (pairs or (altered and len(outputs) > 1)):
        raise _NotOneSequence
    for feed in others:
        if feed.name in pairs and feed.time_axis is None:
            raise InputError(
                f"It carries {feed.name!r} from call to call as {pairs[feed.name]!r}, beside the recurrence "
                f"within a call. Export one step of the whole model. {ALONE}"
            )
    return reading


def _read_repeated(onnx_model: ModelProto) -> Reading:
    from onnx.reference import ReferenceEvaluator

    reading = read_unrolled(onnx_model)
    evaluator = ReferenceEvaluator(onnx_model)
    experiment = Experiment(reading)
    results = zip(evaluator.output_names, evaluator.run(None, experiment.feeds), strict=True)
    try:
        experiment.compare(dict(results), "onnx")
    except Mismatch:
        raise Mismatch(
            f"It repeats one cell for each step, but does not start it from zero. {ONE_STEP}"
        ) from None
    return reading
