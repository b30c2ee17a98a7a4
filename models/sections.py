"""TOML files whose tables are checked against typed sections."""

import os
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import InputError
from .limits import require_file

MAX_TOML_BYTES = 4 * 2**20


class Section(BaseModel):
    """A table of the file. A misspelt key is an error, and text is never taken for a number."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


Parsed = TypeVar("Parsed", bound=BaseModel)


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    require_file(Path(path), MAX_TOML_BYTES)
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("The file is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"The file is not valid TOML: {error}.") from None


def validated(kind: type[Parsed], table: dict[str, Any], *place: str) -> Parsed:
    """The table as a section, or a message about its first fault."""
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the cause.
        fault = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    keys, value = list(place), table
    # The rest of a location names the arms of a union.
    for key in fault["loc"]:
        if isinstance(value, dict) or (isinstance(value, list) and isinstance(key, int)):
            keys.append(key if isinstance(key, str) else str(key + 1))
            value = value.get(key) if isinstance(value, dict) else value[int(key)]  # pyright: ignore
    name = ".".join(keys)
    if fault["type"] == "extra_forbidden":
        raise InputError(f"The key {name} is not known. The manual lists the keys.")
    if fault["type"] == "missing":
        raise InputError(f"The key {name} is missing. Add it.")
    raise InputError(f"{name} cannot be {value!r}. {fault['msg'].replace('Input should', 'It should')}.")
