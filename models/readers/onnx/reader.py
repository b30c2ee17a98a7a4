"""Choose how to read an ONNX graph."""

from pathlib import Path

from ...graph import Model
from ...options import ReadOptions
from .file import open_model
from .sequences import read_sequence


def read_onnx(path: Path, options: ReadOptions | None = None) -> Model:
    return read_sequence(open_model(Path(path))).model
