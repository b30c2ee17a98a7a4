"""Choose how to read an ONNX graph, and confirm the reading."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...graph import Model
from ...metadata import ONNX_KEY, Metadata
from ...options import ReadOptions
from ..faults import parsing
from . import scope
from .file import open_model, properties, signal_inputs
from .heads import loop_in_head, require_stateless_head
from .protos import ModelProto
from .readings import Reading
from .replay import replay
from .sequences import NotOneSequence, is_recurrent, read_sequence, require_one_system
from .steps import close_loop, read_function, read_step, stored_blocks
from .unrolled import read_unrolled
from .wiring import looks_unrolled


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
        if (metadata := properties(onnx_model).get(ONNX_KEY)) is not None:
            reading = replace(reading, model=Metadata.model_validate_json(metadata).applied_to(reading.model))
        return finished(reading.noting(*scope.on_windows(reading.run)), replay(reading), options)


def finished(reading: Reading, replayed: str | None, options: ReadOptions) -> Model:
    model = reading.noting(*scope.on_ports(reading)).model.with_info(replay=replayed)
    return close_loop(model, options) if options.is_nnarx else model


def _read_layer(onnx_model: ModelProto, name: str) -> Model:
    from .isolation import isolate

    alone, started = isolate(onnx_model, name)
    reading = read_sequence(alone)
    reading = reading.noting("The input is the layer's own, and the output its sequence of states.")
    if started:
        reading = reading.noting("The file gives the layer an initial state from the data. Here it is zero.")
    return finished(reading, replay(reading), ReadOptions())


def read_graph(onnx_model: ModelProto, options: ReadOptions) -> Reading:
    recurrent = is_recurrent(onnx_model)
    if options.is_nnarx:
        if recurrent:
            raise InputError("It has recurrent nodes, so it is not the MLP of an NNARX. Leave the lags out.")
        return read_function(onnx_model)
    if stored_blocks(onnx_model):
        return read_step(onnx_model)
    return require_stateless_head(_read_recurrence(onnx_model, recurrent))


def _read_recurrence(onnx_model: ModelProto, recurrent: bool) -> Reading:
    try:
        return _read_layers(onnx_model) if recurrent else read_unrolled(onnx_model)
    except NotOneSequence:
        return read_step(onnx_model)
    except InputError:
        if len(signal_inputs(onnx_model.graph)) == 1:
            raise
        if not (recurrent or looks_unrolled(onnx_model.graph)):
            return read_step(onnx_model)
        # It looks like a sequence, so the first refusal is the one to report.
        with suppress(InputError):
            return read_step(onnx_model)
        raise


def _read_layers(onnx_model: ModelProto) -> Reading:
    """A graph with recurrent nodes. An unrolled loop may call them, feed them or follow them."""
    try:
        reading = read_sequence(onnx_model)
    except InputError:
        if looks_unrolled(onnx_model.graph):
            with suppress(InputError):
                return read_unrolled(onnx_model)
        raise
    if reading.head.term is None and loop_in_head(reading):
        # If this fails too, the head is refused later.
        with suppress(InputError):
            return read_unrolled(onnx_model)
    require_one_system(reading.run)
    return reading
