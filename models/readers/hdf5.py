"""HDF5 files, decoded in a process of their own: on a damaged file the library can crash or loop for ever."""

import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..limits import require_size
from .containers import from_bfloat16, read_npy
from .faults import shortened

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_WORKER = Path(__file__).with_name("hdf5_worker.py")


@dataclass(frozen=True)
class Hdf5File:
    """Everything by its path, without a leading slash. The root is ""."""

    attributes: dict[str, dict[str, Any]]
    """Of every group and dataset."""
    arrays: dict[str, np.ndarray]
    references: dict[str, list[str]]
    """The paths that each dataset of object references points to."""


def read_hdf5(contents: bytes, limit: int) -> Hdf5File:
    seconds = 4 + len(contents) // 2**20  # Of processor time, and many times what a sound file takes.
    worker = subprocess.run(
        # -P keeps this folder, whose subfolders are named like frameworks, off the path.
        [sys.executable, "-P", _WORKER, str(limit), str(seconds)],
        input=contents,
        capture_output=True,
        timeout=20 * seconds,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "HDF5_PLUGIN_PRELOAD": "::"},
    )
    if worker.returncode:
        lines = worker.stderr.decode(errors="replace").splitlines()
        raise ValueError(lines[-1] if lines else "the HDF5 library gave up")
    stream = io.BytesIO(worker.stdout)
    index = json.loads(stream.readline())
    if "external" in index:
        raise InputError(
            f'"{shortened(index["external"])}" points to another file, and such links are not followed. '
            "Save everything in one file."
        )
    require_size(index["size"], limit, "Unpacked, the file")
    stored = {name: read_npy(stream) for name in index["arrays"]}
    arrays = {name: from_bfloat16(a.view("<u2")) if a.dtype == "V2" else a for name, a in stored.items()}
    return Hdf5File(index["attributes"], arrays, index["references"])
