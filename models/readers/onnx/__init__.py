"""Read ONNX files by tracing their graphs. docs/onnx.md describes the method."""

from .reader import read_onnx

__all__ = ["read_onnx"]
