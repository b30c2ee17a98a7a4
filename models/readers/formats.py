"""Tell a model file's format from its contents, and open it."""

from __future__ import annotations

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..graph import Model
from ..limits import MAX_JSON_BYTES, MAX_MODEL_BYTES, require_size
from ..options import ReadOptions
from . import containers
from .faults import parsing
from .hdf5 import HDF5_SIGNATURE, read_hdf5
from .keras import files as keras_files
from .matlab import MatlabObject, is_matlab, read_matlab
from .network import Network
from .ssnet import ssnet_network
from .torch import files as torch_files
from .torch.checkpoint import entries
from .torch.state_dict import read_state_dict

_FORMATS = "ONNX, torch, TorchScript, safetensors, Keras, RTNeural JSON or ssnet"
_NO_ARCHITECTURE = (
    "It is an HDF5 file without a Keras architecture, and weights alone do not name the activations. "
    "Save the whole model with model.save(path), not save_weights."
)


class Opened(NamedTuple):
    file_format: str
    arrays: Any
    """The contents, as nested dicts and lists."""
    network: Callable[[ReadOptions], Network | Model]


def weights_network(tree: Any, options: ReadOptions) -> Network:
    return ssnet_network(tree) or read_state_dict(tree, options)


def open_model(path: Path) -> Opened | None:
    """None for ONNX, which has a reader of its own."""
    head = containers.signature(path)
    if head[4:9] == b"\0\0\0\0{":
        with parsing("a safetensors file"):
            return _weights("safetensors", torch_files.read_safetensors(path))
    if head.startswith(containers.ZIP_SIGNATURE):
        with (
            parsing("a torch, Keras or NumPy archive"),
            containers.open_zip(path, MAX_MODEL_BYTES) as archive,
        ):
            return open_archive(archive)
    if head.startswith(HDF5_SIGNATURE):
        with parsing("an HDF5 file"):
            file = read_hdf5(path.read_bytes(), MAX_MODEL_BYTES)
            if "model_config" in file.attributes[""]:
                return _keras(keras_files.from_hdf5(file))
        arrays = {name.replace("/", "."): array for name, array in file.arrays.items()}
        return Opened("HDF5", arrays, lambda _: Network(refusal=_NO_ARCHITECTURE))
    if is_matlab(head):
        variables = read_matlab(path, MAX_MODEL_BYTES)
        return Opened("MATLAB", variables, lambda _: ssnet_network(variables) or _refuse_matlab(variables))
    if head.startswith(b"\x80"):
        with parsing("a torch file"):
            return _weights("torch", torch_files.read_legacy(path))
    if containers.is_json(head):
        require_size(path.stat().st_size, MAX_JSON_BYTES)
        with parsing("JSON"):
            return _open_json(containers.read_json(path))
    if head.startswith(b"version https://git-lfs"):
        raise InputError("It is a Git LFS pointer, not the model itself. Run `git lfs pull`.")
    if path.name == "saved_model.pb":
        raise InputError(
            "It is a TensorFlow SavedModel. Save the model as .keras, or convert it with tf2onnx."
        )
    # Protobuf has no signature, but every writer starts an ONNX model with field 1, its version.
    if head.startswith(b"\x08") or path.suffix.lower() == ".onnx":
        return None
    raise InputError(f"It is not a model in a format that can be read: {_FORMATS}. Export the model to ONNX.")


def _weights(file_format: str, tree: Any) -> Opened:
    return Opened(file_format, tree, partial(weights_network, tree))


def _keras(file: keras_files.KerasFile) -> Opened:
    from .keras.wiring import keras_network

    return Opened(f"Keras {file.version}", file.arrays, lambda _: keras_network(file))


def _torchscript(archive: zipfile.ZipFile, root: str) -> Opened:
    from .torch.script import script_network
    from .torch.script_archive import Program

    program = Program(archive, root)
    return Opened("TorchScript", program.checkpoint().tensors, partial(script_network, program))


def _open_json(document: Any) -> Opened:
    from .. import saved
    from . import json_models

    if saved.is_saved(document):
        return Opened("rnncert", {}, lambda _: saved.from_saved(document))
    if isinstance(document, dict) and {"model_hash", "verdict"} <= document.keys():
        raise InputError("It is a certificate, not a model. Name the model that it belongs to.")
    tree = json_models.with_arrays(document)
    if json_models.is_rtneural(tree):
        return Opened("RTNeural", tree, lambda _: json_models.rtneural_network(tree))
    return Opened("JSON", tree, partial(json_models.json_state_dict, tree))


def open_archive(archive: zipfile.ZipFile) -> Opened:
    names, root = archive.namelist(), torch_files.archive_root(archive)
    if root and f"{root}constants.pkl" in names:
        return _torchscript(archive, root)
    if root:
        return _weights("torch", torch_files.read_record(archive, root))
    if "config.json" in names:
        return _keras(keras_files.from_archive(archive))
    if all(name.endswith(".npy") for name in names):
        return _weights("NumPy", containers.read_npz(archive))
    if any(name.endswith(("archive_format", "serialized_exported_program.json")) for name in names):
        raise InputError("It is an archive of torch.export. Pass the program to torch.onnx.export instead.")
    raise InputError(f"It is a zip archive, but not of a model. Unpack it; the formats read are {_FORMATS}.")


def _refuse_matlab(variables: Any) -> Network:
    for _, _, value in entries(variables):
        if isinstance(value, MatlabObject):
            raise InputError(
                f"It holds a MATLAB {value.class_name} object, which only MATLAB can decode. "
                'In MATLAB, run exportONNXNetwork(net, "model.onnx") and check that file.'
            )
    raise InputError(
        "It is a MATLAB file, but not an export of ssnet. Export the network with exportONNXNetwork, "
        "or in Python build the model from read_arrays."
    )
