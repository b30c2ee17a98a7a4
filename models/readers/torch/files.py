"""The containers of torch.save (zip, and the format before 1.6) and of safetensors."""

from __future__ import annotations

import io
import struct
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...limits import MAX_MODEL_BYTES, require_size
from ..containers import from_bfloat16
from .pickles import Record, unpickle

_LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_BFLOAT16 = "u2"
_STORAGES = {
    **{"Double": "f8", "Float": "f4", "Half": "f2", "BFloat16": _BFLOAT16, "Long": "i8", "Int": "i4"},
    **{"Short": "i2", "Char": "i1", "Byte": "u1", "Bool": "?", "ComplexFloat": "c8", "ComplexDouble": "c16"},
}
_SAFETENSORS = {
    "F64": "f8",
    "F32": "f4",
    "F16": "f2",
    "BF16": _BFLOAT16,
    "I64": "i8",
    "I32": "i4",
    "BOOL": "?",
}


def _element_type(storage_class: type[Record]) -> str | None:
    """The device does not matter: CUDA storages are written like any other."""
    return _STORAGES.get(storage_class.origin.rpartition(".")[2].removesuffix("Storage"))


def _decoded(data: Any, code: str, order: str = "<") -> np.ndarray:
    values = np.frombuffer(data, order + code)
    return from_bfloat16(values) if code == _BFLOAT16 else values


def archive_root(archive: zipfile.ZipFile) -> str | None:
    """The folder that holds data.pkl, if this is an archive of torch."""
    return next(
        (n.removesuffix("data.pkl") for n in archive.namelist() if n.split("/")[1:] == ["data.pkl"]), None
    )


def read_record(archive: zipfile.ZipFile, root: str, name: str = "data") -> Any:
    big_endian = f"{root}byteorder" in archive.namelist() and archive.read(f"{root}byteorder") == b"big"
    storages: dict[tuple, object] = {}

    def storage(identity: tuple) -> object:
        code, key = _element_type(identity[1]), identity[2]
        if (code, key) not in storages:
            data = archive.read(f"{root}{name}/{key}")
            storages[code, key] = _decoded(data, code, ">" if big_endian else "<") if code else Record()
        return storages[code, key]

    return unpickle(io.BytesIO(archive.read(f"{root}{name}.pkl")), storage)


def read_legacy(path: Path) -> Any:
    """Five pickles (magic number, version, platform, contents, storage keys), then the storages."""
    stream = io.BytesIO(path.read_bytes())
    storages: dict[str, tuple[str, np.ndarray]] = {}
    allotted = 0

    def storage(identity: tuple) -> np.ndarray:
        nonlocal allotted
        _, storage_class, key, _, count, view = identity
        if key not in storages:
            code = _element_type(storage_class)
            if code is None:
                raise InputError(f"It holds a {storage_class.origin}. Save the weights as floating point.")
            allotted += count * np.dtype(code).itemsize
            require_size(allotted, MAX_MODEL_BYTES, "Unpacked, the file")
            # The values follow the pickles, so tensors are views of arrays that are filled afterwards.
            storages[key] = code, np.zeros(count, _decoded(b"", code).dtype)
        values = storages[key][1]
        return values if view is None else values[view[1] : view[1] + view[2]]

    if _LEGACY_MAGIC not in stream.getvalue()[:40]:
        raise InputError(
            "It is a Python pickle, which cannot be opened without running code. Nothing was run. "
            "Save the model with torch.save(model.state_dict(), path), or export it to ONNX."
        )
    _, _, _, contents, keys = (unpickle(stream, storage) for _ in range(5))
    if sorted(keys) != sorted(storages):
        raise ValueError("the list of storages is incomplete")
    for key in keys:
        code, values = storages[key]
        (count,) = struct.unpack("<q", stream.read(8))
        stored = _decoded(stream.read(len(values) * np.dtype(code).itemsize), code)
        if not count == len(stored) == len(values):
            raise ValueError("a storage has the wrong length")
        values[:] = stored
    return contents


def read_safetensors(path: Path) -> dict[str, Any]:
    """Sorted by name: the format keeps no order."""
    from safetensors import deserialize

    return {
        name: _decoded(tensor["data"], _SAFETENSORS[tensor["dtype"]]).reshape(tensor["shape"])
        if tensor["dtype"] in _SAFETENSORS
        else Record()
        for name, tensor in sorted(deserialize(path.read_bytes()), key=lambda item: item[0])
    }
