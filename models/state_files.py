"""Files that hold one state of a model, such as the start of a simulation."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .box import Array, frozen_array
from .errors import InputError
from .files import write_atomically
from .graph import Model
from .limits import require_file
from .readers import containers
from .readers.faults import listed, located, parsing
from .tables.numbers import numbers
from .tables.text import read_text
from .tables.writing import as_text_cell, csv_text

_LARGEST_FILE = 2**24


def write_state(path: str | os.PathLike[str], model: Model, state: ArrayLike) -> None:
    """Write a header of the state's names and one row of values, or JSON if the path ends in .json."""
    values = checked_state(model, state)
    if Path(path).suffix.lower() == ".json":
        document = {"format": 1, "names": model.state_names, "initial_state": values.tolist()}
        write_atomically(path, json.dumps(document, indent=2) + "\n")
    else:
        write_atomically(path, csv_text(model.state_names, values[None]))


def read_state(path: str | os.PathLike[str], model: Model) -> Array:
    """Read what `write_state` wrote, one row or column of numbers, a JSON list or an .npy array."""
    path = Path(path)
    with located(path), parsing("a state"):
        require_file(path, _LARGEST_FILE)
        head = containers.signature(path)
        if head.startswith(containers.NPY_SIGNATURE):
            with path.open("rb") as file:
                return checked_state(model, containers.read_npy(file))
        if containers.is_json(head):
            return _from_json(containers.read_json(path), model)
        return _from_table(path, model)


def _from_json(document: Any, model: Model) -> Array:
    if not isinstance(document, dict):
        return checked_state(model, document)
    if "initial_state" not in document:
        raise InputError('It has no key "initial_state". Give the state as a list under that key.')
    values, names = checked_state(model, document["initial_state"]), document.get("names") or ()
    order = _order(names, model.state_names)
    return values if order is None else frozen_array(values[order])


def _from_table(path: Path, model: Model) -> Array:
    names = [as_text_cell(name) for name in model.state_names]
    columns = read_text(path, names, numbered_header=False).columns
    columns = [column for column in columns if column.name in names or not column.empty.all()]
    order = _order([column.name for column in columns], names)
    return checked_state(model, [numbers(columns[index]) for index in order or range(len(columns))])


def _order(given: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Where each of the model's states stands in a file. None if the file names none of them."""
    places = {name.casefold(): index for index, name in enumerate(given)}
    order = [places[key] for key in map(str.casefold, names) if key in places]
    if order and not len(order) == len(names) == len(given):
        raise InputError(
            f"It names the states {listed(given, 4)}, but the model's {len(names)} are "
            f"{listed(names, 4)}. Use a state of this model."
        )
    return order or None


def checked_state(model: Model, state: ArrayLike) -> Array:
    try:
        values = frozen_array(state)
    except (TypeError, ValueError) as error:
        raise InputError("The state is not a list of numbers. Give one number for each state.") from error
    if values.size != model.state_size or values.squeeze().ndim > 1:
        count = " by ".join(map(str, values.squeeze().shape)) or "1"
        raise InputError(
            f"The state has {count} values, but the model needs {model.state_size}: "
            f"{listed(model.state_names, 4)}. Give them in one row or column, in that order."
        )
    if not np.isfinite(values).all():
        raise InputError("The state holds NaN or infinite values. Give a finite number for each state.")
    return values.ravel()
