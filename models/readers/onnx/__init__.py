"""Read ONNX files, and torch modules by way of ONNX, by tracing their graphs. See docs/onnx.md."""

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
