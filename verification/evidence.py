"""What all stored evidence has in common."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from ..models.box import Array


class Rejected(Exception):
    """The evidence does not show its claim. The message says which step failed."""


class Evidence(BaseModel):
    """Data that a checker reads and does not trust: no unknown fields, and only finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def require(condition: object, reason: str) -> None:
    """Write conditions so that they are false for NaN."""
    if not condition:
        raise Rejected(reason)


def as_array(values: object, shape: tuple[int, ...], what: str) -> Array:
    """Finite numbers of the given shape."""
    try:
        array = np.array(values, dtype=np.float64)
    except ValueError:
        raise Rejected(f"the {what} has rows of different lengths") from None
    require(array.shape == shape, f"the {what} has shape {array.shape}, but this model needs {shape}")
    require(np.isfinite(array).all(), f"the {what} is not finite")
    return array
