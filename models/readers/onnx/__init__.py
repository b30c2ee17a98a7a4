"""Read ONNX files, and torch modules by way of ONNX, by tracing their graphs. See docs/onnx.md.

Each group of modules builds on those above it:

    protos, file                          the file, within the limits
    terms, tensors                        what a traced value is
    moves, arithmetic, folding            the operators; a new one is a function and a line in a table
    interpreter, layers, native, loops    a pass through the nodes, and the recurrent ones among them
    sums, lowering, outputs               from terms to the model graph, which certificates are bound to
    layouts, readings                     a pass under each choice of time and batch axes
    experiment, replay                    the comparison with a runtime
    sequences, steps, pairing             recurrent nodes over a sequence; one step with its state
    heads                                 the refusal of a head that may hold a state
    wiring, rolling, unrolled             a repeated cell
    isolation                             one layer alone
    scope, reader                         the choice among those, and what to say of the result
    calls, modules                        live torch modules
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...graph import Model
from ...options import ReadOptions
from .reader import onnx_layers, read_onnx

if TYPE_CHECKING:
    import torch

__all__ = ["onnx_layers", "read_module", "read_onnx", "trace_module"]


def read_module(module: torch.nn.Module, options: ReadOptions | None = None) -> Model:
    """Read a module through its `forward`, with arguments inferred from its weights and signature."""
    from .modules import read_inferred

    return read_inferred(module, options or ReadOptions())


def trace_module(module: torch.nn.Module, *arguments: Any, options: ReadOptions | None = None) -> Model:
    """Read a module as it runs on example arguments: a sequence, or one input and its state."""
    from .modules import read_example

    return read_example(module, arguments, options or ReadOptions())
