"""Files that hold one state of a model, such as the start of a simulation."""

import json
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .box import Array, frozen_array
from .errors import InputError
from .files import write_atomically
from .graph import Model
from .limits import require_file
from .readers.containers import read_npy, signature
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
        head = signature(path).removeprefix(b"\xef\xbb\xbf").lstrip()
        if head.startswith(b"\x93NUMPY"):
            with path.open("rb") as file:
                return checked_state(model, read_npy(file))
        if head.startswith((b"[", b"{")):
            document = json.loads(path.read_bytes())
            if isinstance(document, dict) and "initial_state" not in document:
                raise InputError('It has no key "initial_state". Give the state as a list under that key.')
            return checked_state(model, document["initial_state"] if isinstance(document, dict) else document)
        names = [as_text_cell(name) for name in model.state_names]
        table = read_text(path, names, numbered_header=False)
        columns = [column for column in table.columns if not column.empty.all()]
        by_name = {column.name.casefold(): column for column in columns}
        known = [name.casefold() in by_name for name in names]
        if any(known):
            if not all(known) or len(columns) != len(names):
                raise InputError(
                    f"It names the states {listed(table.names, 4)}, but the model's {len(names)} are "
                    f"{listed(names, 4)}. Use a state of this model."
                )
            columns = [by_name[name.casefold()] for name in names]
        return checked_state(model, [numbers(column) for column in columns])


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
