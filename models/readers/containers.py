"""Zip, HDF5 and NumPy containers, opened within a size limit and without following links."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import InputError
from ..limits import require_size

ZIP_SIGNATURE = b"PK\x03\x04"
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_UNPACKED = "Unpacked, the file"


def signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def open_zip(source: Path | IO[bytes], limit: int) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(source)
    try:
        # `zipfile` never returns more than a member's declared size.
        require_size(sum(member.file_size for member in archive.infolist()), limit, _UNPACKED)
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


def hdf5_datasets(file: Any, limit: int) -> dict[str, Any]:
    """Every dataset of an open `h5py.File`, unread, by its path."""
    import h5py

    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    datasets = {}
    for name, link in links.items():
        if isinstance(link, h5py.SoftLink):
            continue
        item = file[name] if isinstance(link, h5py.HardLink) else None
        if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)):
            raise InputError(
                f'"{name}" points to another file, and such links are not followed. '
                "Save everything in one file."
            )
        if isinstance(item, h5py.Dataset):
            datasets[name] = item
    require_size(sum((item.size or 0) * item.dtype.itemsize for item in datasets.values()), limit, _UNPACKED)
    return datasets


def from_bfloat16(bits: np.ndarray) -> np.ndarray:
    """A bfloat16 is the upper half of a float32."""
    return (bits.astype(np.uint32) << 16).view(np.float32)
