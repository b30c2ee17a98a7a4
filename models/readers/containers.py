"""Zip, JSON and NumPy containers, opened within a size limit and without pickles."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import InputError
from ..limits import require_size

ZIP_SIGNATURE = b"PK\x03\x04"
NPY_SIGNATURE = b"\x93NUMPY"


def signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def is_json(head: bytes) -> bool:
    return head.decode("utf-8-sig", "replace").lstrip().startswith(("{", "["))


def read_json(path: Path) -> Any:
    """pydantic's parser reads numbers three times as fast as the standard library's."""
    from pydantic_core import from_json

    try:
        return from_json(path.read_text("utf-8-sig", "replace"))
    except ValueError as error:
        raise InputError(f"It is not valid JSON: {error}. Correct it there, or save it again.") from error


def open_zip(source: Path | IO[bytes], limit: int) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(source)
    try:
        # `zipfile` never returns more than a member's declared size.
        require_size(sum(member.file_size for member in archive.infolist()), limit, "Unpacked, the file")
    except InputError:
        archive.close()
        raise
    return archive


def read_npz(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    arrays = {}
    for name in archive.namelist():
        with archive.open(name) as member:
            arrays[name.removesuffix(".npy")] = read_npy(member)
    return arrays


def read_npy(file: IO[bytes]) -> np.ndarray:
    try:
        return np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError(
            "It holds pickled Python objects, which could run code. Save plain numeric arrays instead."
        ) from error


def from_bfloat16(bits: np.ndarray) -> np.ndarray:
    """A bfloat16 is the upper half of a float32."""
    return (bits.astype(np.uint32) << 16).view(np.float32)
