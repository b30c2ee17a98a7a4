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
from .experiment import Mismatch
from .file import open_model
from .layers import ALONE
from .pairing import pair_by_name
from .protos import ModelProto
from .readings import Reading, signal_inputs
from .replay import replay
from .sequences import read_sequence, recurrent_nodes, returns_state
from .steps import close_loop, read_function, read_step, sizes
from .unrolled import read_unrolled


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
        reading = reading.noting(*scope.on_windows(reading))
        return finished(reading, replay(onnx_model, reading), options)


def finished(reading: Reading, replayed: str | None, options: ReadOptions) -> Model:
    model = reading.noting(
        *scope.on_inputs(reading), *scope.on_states(reading), *scope.on_outputs(reading)
    ).model.with_info(replay=replayed)
    return close_loop(model, options) if options.is_nnarx else model


def _read_layer(onnx_model: ModelProto, name: str) -> Model:
    from .isolation import isolate

    alone, started = isolate(onnx_model, name)
    reading = read_sequence(alone)
    reading = reading.noting("The input is the layer's own, and the output its sequence of states.")
    if started:
        reading = reading.noting("The file gives the layer an initial state from the data. Here it is zero.")
    return finished(reading, replay(alone, reading), ReadOptions())


def read_graph(onnx_model: ModelProto, options: ReadOptions) -> Reading:
    recurrent = bool(recurrent_nodes(onnx_model))
    if options.is_nnarx:
        if recurrent:
            raise InputError("It has recurrent nodes, so it is not the MLP of an NNARX. Leave the lags out.")
        return read_function(onnx_model)
    read_over_time = _read_recurrent if recurrent else read_unrolled
    if len(signal_inputs(onnx_model.graph)) == 1:
        return read_over_time(onnx_model)
    try:
        return read_over_time(onnx_model)
    except _NotOneSequence:
        return read_step(onnx_model)
    except InputError as refusal:
        try:
            return read_step(onnx_model)
        except InputError:
            if recurrent or isinstance(refusal, Mismatch):
                raise refusal from None
            raise


class _NotOneSequence(InputError):
    """The graph takes one step, and carries more from call to call than its recurrent nodes do."""


def _read_recurrent(onnx_model: ModelProto) -> Reading:
    reading = read_sequence(onnx_model)
    inputs = [*reading.states, *(reading.signals if len(reading.signals) > 1 else ())]
    outputs = {name: reading.scope[name] for name in reading.interpreter.output_names}
    pairs = pair_by_name({feed.name: reading.scope[feed.name].size for feed in inputs}, sizes(outputs))
    for feed in inputs:
        if feed in reading.states:
            if returns_state(reading, feed):
                continue
            alike = [name for name, value in outputs.items() if getattr(value, "shape", None) == feed.shape]
            # A lone output of the state's shape is the model's output, read from the last state.
            carrier = pairs.get(feed.name) or (alike[-1] if alike and len(outputs) > 1 else None)
        else:
            carrier = pairs.get(feed.name)
        if carrier and reading.layout.steps == 1:
            raise _NotOneSequence
        if carrier and feed.time_axis is None:
            raise InputError(
                f"It carries {feed.name!r} from call to call as {carrier!r}, by another rule than from step "
                f"to step within a call. Export one step of the whole model. {ALONE}"
            )
    return reading
