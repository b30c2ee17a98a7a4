"""Zip and NumPy containers, opened within a size limit and without pickles."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from ..errors import InputError
from ..limits import require_size

ZIP_SIGNATURE = b"PK\x03\x04"


def signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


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
