"""Decode an HDF5 file on standard input to a line of JSON and a run of .npy arrays on standard output.

This is a script, run by `hdf5.read_hdf5`. It imports nothing of the package, so that it starts quickly.
"""

import io
import json
import sys
from typing import Any

import h5py
import numpy as np


def plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, np.generic):
        return value.item()
    return value.decode(errors="replace") if isinstance(value, bytes) else None


def decode(file: h5py.File, limit: int) -> tuple[dict[str, Any], list[np.ndarray]]:
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    items: dict[str, Any] = {"": file}
    for name, link in links.items():
        if isinstance(link, h5py.ExternalLink):
            return {"external": name}, []
        if isinstance(link, h5py.HardLink):
            items[name] = file[name]
    datasets = {name: item for name, item in items.items() if isinstance(item, h5py.Dataset)}
    for name, item in datasets.items():
        if item.external or item.is_virtual:
            return {"external": name}, []
    size = sum((item.size or 0) * item.dtype.itemsize for item in datasets.values())
    if size > limit:
        return {"size": size}, []
    # Keras stores bfloat16 as opaque pairs of bytes.
    arrays = {
        name: item[...] for name, item in datasets.items() if item.dtype.kind in "biufc" or item.dtype == "V2"
    }
    names = {item: name for name, item in items.items()}
    references = {
        name: [names[file[reference]] for reference in item[...].ravel()]
        for name, item in datasets.items()
        if h5py.check_ref_dtype(item.dtype)
    }
    attributes = {name: dict(item.attrs) for name, item in items.items()}
    index = {"size": size, "attributes": attributes, "references": references, "arrays": list(arrays)}
    return index, list(arrays.values())


def main(limit: int, seconds: int) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        if sys.platform == "linux":  # A damaged length can ask for gigabytes.
            resource.setrlimit(resource.RLIMIT_DATA, (4 * limit, 4 * limit))
    index, arrays = decode(h5py.File(io.BytesIO(sys.stdin.buffer.read()), "r"), limit)
    output = io.BytesIO()
    output.write(json.dumps(index, default=plain).encode() + b"\n")
    for array in arrays:
        np.lib.format.write_array(output, array.view(array.dtype.str), allow_pickle=False)
    sys.stdout.buffer.write(output.getbuffer())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
