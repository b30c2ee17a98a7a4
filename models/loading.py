"""Turn a file, a live module or a state dict into a model."""

from __future__ import annotations

import hashlib
import io
import os
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from . import limits
from .box import Array
from .errors import InputError
from .graph import Model
from .options import ReadOptions
from .readers.assembly import assemble, chosen_part
from .readers.faults import located, parsing
from .readers.formats import open_archive, open_model, weights_network
from .readers.network import Network
from .readers.operations import weights
from .readers.replay import replay
from .readers.torch import live
from .readers.torch.checkpoint import entries
from .readers.torch.stock import joined

if TYPE_CHECKING:
    import torch

ModelSource: TypeAlias = "Model | str | os.PathLike[str] | torch.nn.Module | Mapping[str, Any]"


class Contents(NamedTuple):
    file_format: str
    network: Network | Model | None
    """None for an ONNX file or a module with its own forward, which are read operation by operation."""


def load(source: ModelSource, options: ReadOptions | None = None) -> Model:
    """Read a model. A file's format is told from its contents, and no code stored in it is run."""
    options = options or ReadOptions()
    if isinstance(source, Model):
        if options.layer not in (None, source.info.part):
            raise InputError("A layer can be chosen only while a file is read. Pass the file's path.")
        return source
    with located(path_of(source)):
        return build(source, open_source(source, options), options, import_runtime=False)


def read_arrays(path: str | os.PathLike[str]) -> dict[str, Array]:
    """Every array in a file by its dotted name, to build a model that the file does not describe."""
    with located(path):
        limits.require_file(Path(path), limits.MAX_MODEL_BYTES)
        opened = open_model(Path(path))
        if opened is None:
            raise InputError("An ONNX file describes its model. Read it with load, or with the onnx package.")
        return {
            joined(place, key): weights(value).copy()
            for place, key, value in entries(opened.arrays)
            if isinstance(value, np.ndarray) and value.dtype.kind in "fiu"
        }


def path_of(source: object) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) else None


def _is_instance(source: object, package: str, class_name: str) -> bool:
    """Without importing the package: if it is not loaded, nothing is an instance of its classes."""
    return isinstance(source, getattr(sys.modules.get(package), class_name, ()))


def open_source(source: Any, options: ReadOptions) -> Contents:
    if path := path_of(source):
        limits.require_file(path, limits.MAX_MODEL_BYTES)
        opened = open_model(path)
    elif isinstance(source, Mapping):
        with parsing("a state dict"):
            return Contents("state dict", weights_network(source, options))
    elif _is_instance(source, "keras", "Model"):
        with tempfile.TemporaryDirectory() as folder:
            source.save(path := Path(folder, "model.keras"))
            opened = open_model(path)
    elif _is_instance(source, "torch.jit", "ScriptModule"):
        sys.modules["torch.jit"].save(source, stream := io.BytesIO())
        opened = open_archive(zipfile.ZipFile(stream))
    elif _is_instance(source, "torch.nn", "Module"):
        return Contents("torch module", live.live_network(source, options))
    else:
        raise InputError(
            f"Cannot read a model from a {type(source).__name__}. Pass a path, a module or a state dict."
        )
    if opened is None:
        return Contents("ONNX", None)
    with parsing(f"a {opened.file_format} model"):
        return Contents(opened.file_format, opened.network(options))


def build(source: Any, contents: Contents, options: ReadOptions, *, import_runtime: bool) -> Model:
    """The model that `options` choose among the contents, within the limits and with its origin noted."""
    path = path_of(source)
    if isinstance(contents.network, Model):
        if options.layer is not None:
            raise InputError("A saved model graph has no parts to choose from. Leave out --layer.")
        model = contents.network
    elif contents.network is not None:
        with parsing(f"a {contents.file_format} model"):
            part = chosen_part(contents.network, options.layer)
            model = assemble(part, options)
        model = model.with_info(replay=replay(part, import_runtime=import_runtime))
    elif path:
        from .readers.onnx import read_onnx

        model = read_onnx(path, options)
    elif options.layer is not None:
        model = load(live.submodule(live.unwrap(source), options.layer), replace(options, layer=None))
    else:
        from .readers.onnx import read_module

        model = read_module(live.unwrap(source), options)
    _require_limits(model)
    if path:
        with path.open("rb") as file:
            model = model.with_info(
                path=str(path), file_sha256=hashlib.file_digest(file, "sha256").hexdigest()
            )
    return model.with_info(file_format=contents.file_format, part=options.layer)


def _require_limits(model: Model) -> None:
    limits.require_at_most(
        max(len(block.initial) for block in model.states), limits.MAX_UNITS, "units in one layer"
    )
    limits.require_at_most(model.state_size, limits.MAX_STATES, "states")
    limits.require_at_most(len(model.nodes), limits.MAX_NODES, "graph nodes")
