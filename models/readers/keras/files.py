"""The two containers of Keras: HDF5 (.h5) and the zip archive (.keras)."""

from __future__ import annotations

import json
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ...errors import InputError
from ...limits import MAX_MODEL_BYTES
from ..hdf5 import Hdf5File, read_hdf5

Config: TypeAlias = dict[str, Any]

_OLD_CONTAINER = "_layer_checkpoint_dependencies"


@dataclass(frozen=True)
class Store:
    """The arrays of a model or a layer, each with its path, in the order that Keras keeps them."""

    entries: Sequence[tuple[tuple[str, ...], np.ndarray]]
    by_class: bool
    """An archive files a layer under its class and a count. HDF5 files it under its name."""
    top: bool = True
    listed_twice: bool = False
    """Keras 2.13 walks a model's layers in a list where each one with weights appears twice."""

    @property
    def arrays(self) -> list[np.ndarray]:
        return [array for _, array in self.entries]

    def children(self, layers: Sequence[Config], *container: str) -> list[Store]:
        """The share of each of `layers`, which an archive keeps in `container`."""
        shares, counts = [], Counter()
        for layer in layers:
            if self.by_class:
                key = _snake_case(layer["class_name"])
                start = (*container, f"{key}_{counts[key]}" if counts[key] else key)
                share = [(path[len(start) :], a) for path, a in self.entries if path[: len(start)] == start]
                counts[key] += 2 if share and self.listed_twice and container == ("layers",) else 1
            else:
                name = layer["config"].get("name")
                share = [
                    (path[path.index(name) + 1 :], array)
                    for path, array in self.entries
                    if name in (path[:1] if self.top else path[:-1])
                ]
            shares.append(replace(self, entries=share, top=False))
        return shares


@dataclass(frozen=True)
class KerasFile:
    model: Config
    store: Store
    version: int

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {".".join(path): array for path, array in self.store.entries}


def _snake_case(name: str) -> str:
    """As Keras spells a class in a path: SimpleRNN is simple_rnn, and PReLU is p_re_lu."""
    return re.sub(r"(?<=\w)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", re.sub(r"\W", "", name)).lower()


def _version(text: str | None) -> int:
    major = (text or "").partition(".")[0]
    if major not in ("2", "3"):
        raise InputError(
            f"It was written by Keras {major or 'of an unstated version'}, and only 2 and 3 are read. "
            "Load it in Keras and save it again, or export it to ONNX."
        )
    return int(major)


def from_hdf5(file: Hdf5File) -> KerasFile:
    top = file.attributes[""]
    root = file.attributes["model_weights"]
    version = _version(top.get("keras_version", root.get("keras_version")))
    entries = [
        ((layer, *name.split("/")), file.arrays[f"model_weights/{layer}/{name}"])
        for layer in _names(root, "layer_names")
        for name in _names(file.attributes[f"model_weights/{layer}"], "weight_names")
    ]
    return KerasFile(json.loads(top["model_config"]), Store(entries, by_class=False), version)


def _names(attributes: Config, key: str) -> list[str]:
    """A long list is cut into numbered attributes."""
    keys = [key] if key in attributes else [f"{key}{index}" for index in range(len(attributes))]
    return [name for part in keys for name in attributes.get(part, ())]


def from_archive(archive: zipfile.ZipFile) -> KerasFile:
    version = _version(json.loads(archive.read("metadata.json")).get("keras_version"))
    if "model.weights.h5" not in archive.namelist():
        raise InputError("It has no model.weights.h5. Save it again with model.save(path), without shards.")
    arrays = read_hdf5(archive.read("model.weights.h5"), MAX_MODEL_BYTES).arrays
    # Some releases of Keras 2 name the container otherwise, and on Windows join paths with backslashes.
    entries = [
        (tuple(re.split(r"[/\\]", name.replace(_OLD_CONTAINER, "layers"))), array)
        for name, array in arrays.items()
    ]
    entries.sort(key=lambda entry: (entry[0][:-1], len(entry[0][-1]), entry[0][-1]))
    store = Store(entries, by_class=True, listed_twice=any(_OLD_CONTAINER in name for name in arrays))
    return KerasFile(json.loads(archive.read("config.json")), store, version)
