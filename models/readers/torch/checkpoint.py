"""Find the model's tensors in a checkpoint, among the optimiser's state and the logs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...errors import InputError
from ...limits import MAX_NODES, require_at_most
from ..assembly import unwrapped
from .pickles import Record
from .stock import Module, joined, nonlinearity_of, pickled_module

# Lightning keeps copies of modules here.
_BOOKKEEPING = ("callbacks", "hyper_parameters", "hparams")
_TRAINING_STATE = re.compile(
    r"(^|[._])(optim(i[sz]ers?)?|opt|sched(ulers?)?|loops|rng|loss(es)?|history|metrics)($|[._])",
    re.IGNORECASE,
)
_NUMBERS = re.compile(r"numpy.*_reconstruct|Scaler$")
_COUNTER = re.compile(r"n_averaged|epoch|(\w+_)?loss")
_SCALING = re.compile(r"(.*_)?(mean|std|scale|offset|min|max)", re.IGNORECASE)
_WEIGHT = re.compile(r"(.*\.)?(weight|bias|kernel)[^.]*")
_STOCK_TENSOR = re.compile(r"(.*\.)?(weight|bias)(_(ih|hh|hr).*)?")
_MOST_ENTRIES = 1_000_000


@dataclass
class Checkpoint:
    tensors: dict[str, object] = field(default_factory=dict)
    """By torch's names. A value that is not an array is something that we could not decode."""
    extras: list[str] = field(default_factory=list)
    """Numbers that lie outside every state dict, such as the means of a scaler."""
    modules: dict[str, Module] = field(default_factory=dict)
    """Modules that were pickled whole."""
    nonlinearities: dict[str, str] = field(default_factory=dict)
    prefix: str = ""

    def add_module(self, place: str, root: Module) -> None:
        self.modules[place] = root
        for name, module in root.walk(place):
            for key, value in module.tensors.items():
                self.add(joined(name, key), value)
            if isinstance(nonlinearity := nonlinearity_of(module.settings), str):
                self.nonlinearities[unwrapped(name + ".")[:-1]] = nonlinearity

    def add(self, key: str, value: object) -> None:
        require_at_most(len(self.tensors) + 1, MAX_NODES, "or more tensors")
        if unwrapped(key) in self.tensors:
            raise InputError(f'It holds two tensors named "{unwrapped(key)}". Save one model in each file.')
        self.tensors[unwrapped(key)] = value


def as_array(value: Any) -> Any:
    """Live tensors as arrays. Anything else is returned as it is."""
    if hasattr(value, "detach") and hasattr(value, "is_floating_point"):
        if (
            value.is_meta
            or value.is_sparse
            or value.is_quantized
            or type(value).__name__.startswith("Uninit")
        ):
            return Record()
        value = value.detach().cpu()
        return (value.double() if value.is_floating_point() else value).numpy()
    return value


def entries(tree: Any) -> Iterator[tuple[str, str, Any]]:
    """(the place of its dict, its key, the value) for every leaf of nested dicts and lists."""
    pending, visited = [("", "", tree, 0)], 0
    while pending:
        place, key, value, depth = pending.pop()
        if isinstance(value, Record) and getattr(value, "items", None):
            value = value.items  # A subclass of dict.
        if _STOCK_TENSOR.fullmatch(key) and type(value) in (list, tuple, int, float, str):
            value = _numeric(value)  # Passing over a bias that is malformed would change the model.
        if isinstance(value, Mapping):
            is_optimiser = "param_groups" in value and "state" in value
            children = () if is_optimiser else value.items()
        elif isinstance(value, list | tuple):
            children = [(i, item) for i, item in enumerate(value) if not isinstance(item, int | float | str)]
        else:
            yield place, key, as_array(value)
            continue
        visited += len(value)
        if depth > 50 or visited > _MOST_ENTRIES:
            raise InputError("It is too large or too deeply nested. Save the model's state_dict() alone.")
        names = [(k if isinstance(k, str | int) else "?", item) for k, item in children]
        pending += [(joined(place, key), str(k), item, depth + 1) for k, item in reversed(names)]


def _numeric(value: Any) -> np.ndarray | Record:
    try:
        return np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        return Record()


def read_checkpoint(tree: Any) -> Checkpoint:
    """A state dict is a dict that holds a weight. If there is only one, its place is left out of names."""
    leaves = [
        (place, key, value)
        for place, key, value in entries(tree)
        if isinstance(value, np.ndarray | Record) or (isinstance(value, float) and _SCALING.fullmatch(key))
        if place.partition(".")[0] not in _BOOKKEEPING
        if not (isinstance(value, np.ndarray) and value.ndim == 0 and _COUNTER.fullmatch(key))
    ]
    modules = {
        joined(place, key): module for place, key, value in leaves if (module := pickled_module(value))
    }
    holders = {p for p, key, value in leaves if getattr(value, "ndim", 0) and _WEIGHT.fullmatch(key)}
    places = holders | set(modules)
    only = next(iter(places)) if len(places) == 1 else ""
    checkpoint = Checkpoint(prefix=only + "." if only else "")
    for place, key, value in leaves:
        path = joined(place, key)
        if path in modules:
            checkpoint.add_module("" if path == only else path, modules[path])
        elif place not in holders and _TRAINING_STATE.search(path):
            continue
        elif isinstance(value, float):
            checkpoint.extras.append(path)
        elif place in holders or (isinstance(value, np.ndarray) and value.squeeze().ndim > 1):
            checkpoint.add(path.removeprefix(checkpoint.prefix), value)
        elif _SCALING.fullmatch(key) or _is_vector(value):
            checkpoint.extras.append(path)
    return checkpoint


def _is_vector(value: np.ndarray | Record) -> bool:
    return bool(_NUMBERS.search(value.origin) if isinstance(value, Record) else value.ndim)
