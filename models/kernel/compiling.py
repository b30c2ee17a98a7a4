"""Numba compilation with a disk cache that notices changes in the functions called."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numba import njit

Compiled = TypeVar("Compiled", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def internal(function: Callable[..., Any]) -> Callable[..., Any]:
    """For Numba callers only. Without wrappers and reference counts, it compiles and runs much faster."""
    options: dict[str, Any] = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True}
    return njit(**options)(function)


def compiled(function: Compiled) -> Compiled:
    """`njit` without the GIL, cached until the function's folder or the kernel changes."""
    dispatcher: Any = njit(nogil=True, **_OPTIONS)(function)
    # Numba raises if no folder is writable; every process then compiles for itself.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
        # Numba stamps only the function's own file, and would keep running an outdated copy of what it calls.
        files = (__file__, function.__code__.co_filename)
        index = dispatcher._cache._cache_file
        index._source_stamp = (index._source_stamp, *(_digest(Path(file).parent) for file in files))
    return dispatcher


@cache
def _digest(folder: Path) -> str:
    sources = sorted(folder.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
