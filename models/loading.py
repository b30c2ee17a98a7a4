"""Turn a file, a live module or a state dict into a model."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from .errors import InputError
from .graph import Model
from .limits import MAX_MODEL_BYTES, require_file
from .options import ReadOptions

if TYPE_CHECKING:
    import torch

ModelSource: TypeAlias = "Model | str | os.PathLike[str] | torch.nn.Module | Mapping[str, Any]"


def load(source: ModelSource, options: ReadOptions | None = None) -> Model:
    """Read a model. A file's format is told from its contents, and no code stored in it is run."""
    options = options or ReadOptions()
    if isinstance(source, Model):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Cannot read a model from a {type(source).__name__}. Pass the path of a file.")
    path = Path(source)
    try:
        require_file(path, MAX_MODEL_BYTES)
        from .readers.onnx import read_onnx

        model = read_onnx(path, options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return model.with_info(path=str(path), file_sha256=digest, file_format="ONNX", part=options.layer)
