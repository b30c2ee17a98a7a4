"""JSON that any parser reads: `null` in place of NaN and Infinity."""

import dataclasses
import json
import math
import os
from collections.abc import Mapping
from enum import Enum

import numpy as np

from ..models.box import Box


def strict_json(document: object) -> str:
    """Serialise mappings, sequences, dataclasses, enums, paths, boxes (as pairs) and NumPy values."""
    return json.dumps(_plain(document), indent=2, allow_nan=False) + "\n"


def _plain(value: object) -> object:
    match value:
        case Enum():
            return value.value
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
        case float():
            return value if math.isfinite(value) else None
        case Box():
            return _plain(value.pairs())
        case Mapping():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case os.PathLike():
            return os.fspath(value)
        case _ if dataclasses.is_dataclass(value):
            return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
        case _:
            return value
