"""Choose how to read an ONNX graph."""

from pathlib import Path

from ...graph import Model
from ...metadata import ONNX_KEY, Metadata
from ...options import ReadOptions
from .file import open_model
from .sequences import read_sequence


def read_onnx(path: Path, options: ReadOptions | None = None) -> Model:
    file = open_model(Path(path))
    model = read_sequence(file).model
    for entry in file.metadata_props:
        if entry.key == ONNX_KEY:
            model = Metadata.model_validate_json(entry.value).applied_to(model)
    return model
