"""The usual file, in which every line is a full row of finite numbers, read as fast as the libraries can."""

from __future__ import annotations

import io
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from ..box import Array
from ..cores import usable_cores

_SMALL_BYTES = 16 * 2**20  # Up to here, NumPy has finished before pandas is imported.
_BLOCK_BYTES = 2**21


def plain_columns(body: bytes, separator: str, decimal: str) -> Array | None:
    """One row for each column of the text, or None if it holds anything else."""
    if not body[:100].strip():
        return None
    try:
        if len(body) > _SMALL_BYTES:
            columns = _in_parallel(body, separator, decimal)
        elif decimal == ".":
            columns = _with_numpy(body, separator)
        else:
            return None
    except ValueError:
        return None
    return columns if np.isfinite(columns).all() else None


def _with_numpy(body: bytes, separator: str) -> Array:
    lines = body.splitlines()
    values = np.loadtxt(lines, delimiter=None if separator == " " else separator, comments=None, ndmin=2)
    if len(values) < len(lines):
        raise ValueError("a line is empty")
    return values.T


def _in_parallel(body: bytes, separator: str, decimal: str) -> Array:
    import pandas as pd

    def block(span: tuple[int, int]) -> Array:
        frame = pd.read_csv(
            io.BytesIO(body[slice(*span)]),
            sep=r"\s+" if separator == " " else separator,
            decimal=decimal,
            header=None,
            dtype=np.float64,
            na_filter=False,
            skip_blank_lines=False,
            low_memory=False,
        )
        return frame.to_numpy().T

    cuts = {0, len(body), *(body.find(b"\n", at) + 1 for at in range(_BLOCK_BYTES, len(body), _BLOCK_BYTES))}
    with ThreadPoolExecutor(min(usable_cores(), 8)) as pool:
        return np.hstack(list(pool.map(block, pairwise(sorted(cuts)))))
