"""Unpickle without importing or calling anything that the file names.

Tensors and containers are rebuilt by our own functions. Every other name becomes an inert `Record`.
"""

from __future__ import annotations

import io
import math
import pickle
import pickletools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import InputError
from ...limits import MAX_MODEL_BYTES, require_size

_MOST_INSTRUCTIONS = 2_000_000
# Nothing runs in any case. These are refused because the user should know what the file is.
_DANGEROUS_MODULES = {
    *("os", "posix", "nt", "subprocess", "sys", "shutil", "socket", "runpy", "importlib", "pty"),
}  # fmt: skip
_DANGEROUS_BUILTINS = {"eval", "exec", "compile", "open", "print", "__import__"}


class Record:
    """An object, or the result of a call, that was noted down and not made."""

    origin = ""
    state: Any = None

    def __new__(cls, *arguments: object, **keywords: object) -> Record:
        return super().__new__(cls)

    def __init__(self, *arguments: object, **keywords: object) -> None:
        self.items: dict[Any, Any] = {}

    def __call__(self, *arguments: object) -> Record:
        return type(self)()

    def __setstate__(self, state: object) -> None:
        self.state = state

    def __setitem__(self, key: object, value: object) -> None:
        if not isinstance(key, np.ndarray):  # An optimiser files its state under the weights themselves.
            self.__dict__.setdefault("items", {})[key] = value

    def extend(self, values: object) -> None:
        """Lists of unknown classes hold no weights that we could place."""


class _Dict(dict):
    def __setstate__(self, state: object) -> None:
        """A state dict's version numbers are of no use here."""


def _tensor(storage: np.ndarray, offset: int, shape: tuple, strides: tuple, *rest: Any) -> np.ndarray:
    if len(rest) > 2 and rest[2] and rest[2].get("neg"):
        raise InputError("It holds a tensor whose sign is stored apart. Save it after resolve_neg().")
    if not isinstance(storage, np.ndarray) or min([offset, *shape, *strides]) < 0:
        raise ValueError("a tensor has no valid storage")
    require_size(math.prod(shape) * storage.itemsize, MAX_MODEL_BYTES, "A tensor")
    step = storage.itemsize
    # NumPy checks that the view stays inside the buffer.
    return np.ndarray(shape, storage.dtype, storage, offset * step, [stride * step for stride in strides])


def _first(value: object, *_: object) -> object:
    return value


_REBUILDERS: dict[str, Callable[..., object]] = {
    "collections.OrderedDict": _Dict,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _first,
    "torch._utils._rebuild_parameter_with_state": _first,
    "torch.jit._pickle.restore_type_tag": _first,
    **{f"torch.jit._pickle.build_{kind}list": _first for kind in ("tensor", "int", "double", "bool")},
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, storage: Callable[[tuple], object]) -> None:
        super().__init__(io.BytesIO(data), encoding="latin1")
        self._storage = storage

    def find_class(self, module: str, name: str) -> Any:
        origin = f"{module}.{name}"
        if module.partition(".")[0] in _DANGEROUS_MODULES or (
            module in ("builtins", "__builtin__") and name in _DANGEROUS_BUILTINS
        ):
            raise InputError(
                f"Loading it would call {origin}, which no model needs. Nothing was run. Do not open this "
                "file with torch.load; ask for the weights as safetensors or ONNX."
            )
        if rebuild := _REBUILDERS.get(origin):
            # A new object each time, since a pickle can set attributes on what it is given.
            return lambda *arguments: rebuild(*arguments)
        return type("Record", (Record,), {"origin": origin})

    def persistent_load(self, pid: Any) -> object:
        # Old files of whole modules also store each class with its source text.
        return pid[1] if pid[0] == "module" else self._storage(pid)


def unpickle(stream: io.BytesIO, storage: Callable[[tuple], object]) -> Any:
    """The next pickle in `stream`. `storage` gives the flat array for one of torch's persistent ids."""
    start = stream.tell()
    # The unpickler allocates whatever a length or memo index asks for, so look at them first.
    for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
        if count > _MOST_INSTRUCTIONS:
            raise InputError("It holds millions of Python objects. Save the model's state_dict() alone.")
        if opcode.name.endswith("PUT") and argument > count:  # pyright: ignore
            raise ValueError("a memo index is out of order")
        if opcode.name.startswith("EXT") or (opcode.name == "FRAME" and argument > MAX_MODEL_BYTES):  # pyright: ignore
            raise ValueError(f"the instruction {opcode.name} is not valid here")
    return _Unpickler(bytes(stream.getbuffer()[start : stream.tell()]), storage).load()
