"""MATLAB files as nested dicts (structs), lists (cell and struct arrays), strings and arrays."""

from __future__ import annotations

import io
import math
import struct
import warnings
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..limits import require_size
from .faults import parsing
from .hdf5 import HDF5_SIGNATURE, read_hdf5

_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _OBJECT, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 5, 16, 17


@dataclass(frozen=True)
class MatlabObject:
    """An instance of a MATLAB class. Only MATLAB can decode it."""

    class_name: str


def is_matlab(head: bytes) -> bool:
    return head.startswith(b"MATLAB") and head[126:128] in (b"IM", b"MI")


def read_matlab(path: Path, limit: int) -> dict[str, Any]:
    with parsing("a MATLAB file"):
        contents = path.read_bytes()
        if contents.startswith(HDF5_SIGNATURE, 512):
            return _read_version_73(contents, limit)
        from scipy.io import loadmat

        contents = _unpacked(contents, limit)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            variables = loadmat(io.BytesIO(contents))
        return {name: _plain(value) for name, value in variables.items() if not name.startswith("__")}


def _unpacked(contents: bytes, limit: int) -> bytes:
    """The same file uncompressed, with its tags checked: SciPy trusts them, and crashes on bad ones."""
    order = "<" if contents[126:128] == b"IM" else ">"
    parts, position, size = [contents[:128]], 128, 0
    while position < len(contents):
        kind, length = struct.unpack_from(order + "II", contents, position)
        element = contents[position : position + 8 + length]
        position += 8 + length
        if kind == _COMPRESSED:
            stream = zlib.decompressobj()
            packed, element = element[8:], stream.decompress(element[8:], 8)
            declared = struct.unpack(order + "II", element)[1]
            require_size(size + declared, limit, "Unpacked, the file")
            element = zlib.decompressobj().decompress(packed, declared + 9)
        size += len(element)
        for kind, body in _elements(memoryview(element), order):
            _check_matrix(kind, body, order)
        parts.append(element)
    return b"".join(parts)


def _elements(data: memoryview, order: str) -> list[tuple[int, memoryview]]:
    elements, position = [], 0
    while position < len(data):
        kind, length = struct.unpack_from(order + "II", data, position)
        start, end = position + 8, position + 8 + length + -length % 8
        if kind >> 16:  # Up to four bytes share eight with their tag.
            kind, length, start, end = kind & 0xFFFF, kind >> 16, position + 4, position + 8
        if start + length > min(end, len(data)):
            raise ValueError("an element runs past its end")
        elements.append((kind, data[start : start + length]))
        position = end
    return elements


def _check_matrix(kind: int, body: memoryview, order: str) -> None:
    if kind != _MATRIX:
        raise ValueError(f"an array has the type {kind}")
    if not body:
        return
    parts = _elements(body, order)
    flags = struct.unpack(order + "II", parts[0][1])[0]
    array_class, is_complex = flags & 0xFF, bool(flags & 0x800)
    if array_class != _OPAQUE:
        shape = np.frombuffer(parts[1][1], order + "i4").tolist()
        if len(shape) < 2 or min(shape) < 0 or (array_class != _SPARSE and math.prod(shape) > len(body)):
            raise ValueError("an array is larger than its contents")
    plain = {_CELL: 3, _STRUCT: 5, _OBJECT: 6, _FUNCTION: 3, _OPAQUE: 4, _SPARSE: 6 + is_complex}.get(
        array_class, 4 + is_complex
    )
    if len(parts) < plain or any(kind not in _PLAIN_TYPES for kind, _ in parts[:plain]):
        raise ValueError("an array has parts of an unknown type")
    for part in parts[plain:]:
        _check_matrix(*part, order)


def _plain(value: Any) -> Any:
    if type(value).__name__ == "MatlabOpaque":
        # The last text field names the class; SciPy's names for the fields differ between versions.
        texts = [field for field in value.flat[0].item() if isinstance(field, bytes | str)]
        return MatlabObject(texts[-1].decode() if isinstance(texts[-1], bytes) else texts[-1])
    if type(value) is not np.ndarray:
        return MatlabObject(getattr(value, "classname", type(value).__name__))
    if value.dtype.kind == "U":
        texts = [text.rstrip() for text in value.ravel().tolist()]
        return texts if len(texts) > 1 else "".join(texts)
    if value.dtype.names:
        names = value.dtype.names
        records = [{name: _plain(record[name]) for name in names} for record in value.ravel("F")]
        return records[0] if len(records) == 1 else records
    return [_plain(item) for item in value.ravel("F")] if value.dtype == object else value


def _read_version_73(contents: bytes, limit: int) -> dict[str, Any]:
    file = read_hdf5(contents, limit)
    members = defaultdict(list)
    for path in filter(None, file.attributes):
        members[path.rpartition("/")[0]].append(path)

    @cache
    def plain(path: str) -> Any:
        attributes = file.attributes[path]
        class_name = attributes.get("MATLAB_class", "struct")
        if "MATLAB_object_decode" in attributes or "MATLAB_sparse" in attributes:
            return MatlabObject(class_name)
        if attributes.get("MATLAB_empty"):
            return np.empty((0, 0))
        if path in file.references:
            return [plain(target) for target in file.references[path]]
        if path not in file.arrays:
            return {
                name.rpartition("/")[2]: plain(name) for name in members[path] if not name.startswith("#")
            }
        array = file.arrays[path].T  # MATLAB stores columns first.
        return "".join(map(chr, array.ravel())) if class_name == "char" else array

    return plain("")
