"""Read a cost's weight: a number, a diagonal or a matrix, given as it is, as text or in a file."""

import os
import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..models.box import Array, frozen_array
from ..models.errors import InputError
from ..models.limits import MAX_MODEL_BYTES, require_file

WeightLike: TypeAlias = ArrayLike | str | os.PathLike[str]

_FORMS = 'Give a number (2), a diagonal (1,2,3), a matrix ("2,1;1,2") or a text or .npy file that holds one.'
_NUMBERS = re.compile(r"[\d\s.,;eE+\-\[\]]*")
_LARGEST = 1e100


def weight_matrix(value: WeightLike, size: int, name: str) -> Array:
    """A symmetric matrix of the given size. `name` is Q, R or S."""
    label = f"The weight {name}"
    try:
        if isinstance(value, os.PathLike) or (isinstance(value, str) and not _is_inline(value)):
            label += f" in {os.fspath(value)}"
            value = _from_file(Path(value))
        entries = np.asarray(_rows(value) if isinstance(value, str) else value)
        entries = entries.astype(np.float64, casting="same_kind").squeeze()
    except InputError as error:
        raise InputError(f"{label}: {error} {_FORMS}") from error
    except (TypeError, ValueError, EOFError):
        raise InputError(f"{label} is not a table of numbers. {_FORMS}") from None
    if entries.shape not in ((), (size,), (size, size)):
        signals = ("input" if name == "R" else "state") + "s" * (size != 1)
        raise InputError(
            f"{label} has {' × '.join(map(str, entries.shape))} entries, but the model has {size} {signals}. "
            f"Give one number, {size} for the diagonal, or a matrix of {size} × {size}."
        )
    if not np.all(np.abs(entries) < _LARGEST):
        raise InputError(f"{label} holds NaN or a number beyond {_LARGEST:g}. Give finite weights.")
    matrix = entries if entries.ndim == 2 else entries * np.eye(size)
    # A symmetric matrix that was computed or printed in single precision is still accepted.
    if np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
        raise InputError(f"{label} is not symmetric. Check its entries, or give ({name} + {name}ᵀ)/2.")
    return frozen_array((matrix + matrix.T) / 2)


def weight_text(matrix: Array) -> str:
    """Text that `weight_matrix` reads back exactly."""
    return "".join(",".join(map(repr, row)) + "\n" for row in matrix.tolist())


def _is_inline(text: str) -> bool:
    return bool(_NUMBERS.fullmatch(text)) or text.strip("+-").lower() in ("nan", "inf")


def _from_file(path: Path) -> str | Array:
    require_file(path, MAX_MODEL_BYTES)
    if path.suffix.lower() == ".npy":
        return np.load(path, mmap_mode="r", allow_pickle=False)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("The file is not UTF-8 text. Save it as UTF-8.") from None


def _number(entry: str) -> float:
    try:
        return float(entry)
    except ValueError:
        raise InputError(f"The entry {entry[:40]!r} is not a number.") from None


def _rows(text: str) -> list[list[float]]:
    """Rows end at a line break, a semicolon or an inner bracket, which covers CSV, MATLAB, JSON and NumPy."""
    text = text.replace('"', "")
    if re.search(r"\[\s*\[", text):
        lines = text.split("]")
    elif "\n" in text.strip() and re.search(r";[ \t]*[^\s\]]", text):
        # A spreadsheet that separates columns by semicolons writes decimal commas.
        lines = text.replace(",", ".").replace(";", ",").splitlines()
    else:
        lines = re.split(r"[;\r\n]", text)
    stripped = (line.strip("[], \t\r\n") for line in lines)
    rows = [[_number(entry) for entry in re.split(r"\s*,\s*|\s+", line)] for line in stripped if line]
    if not rows:
        raise ValueError(text)
    return rows
